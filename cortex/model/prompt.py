"""What a request asks of a model, and what came back, in terms that hold for every wire format."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from cortex.model.conversation import Call, Conversation, Part, Role, Text


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    schema: dict[str, Any] | None = None
    """None for a tool that takes free text or that the provider defines."""
    description: str = ""
    namespace: str = ""
    is_deferred: bool = False
    """The model gets its definition only after searching for it."""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name


class ToolChoice(StrEnum):
    AUTO = "auto"
    NONE = "none"
    REQUIRED = "required"
    NAMED = "named"


@dataclass(frozen=True, slots=True)
class Options:
    tool_choice: ToolChoice = ToolChoice.AUTO
    chosen_tools: tuple[str, ...] = ()
    """The only tools that may be called, where the request names any."""
    max_output_tokens: int | None = None
    output_schema: dict[str, Any] | None = None
    """The reply must be JSON of this schema."""
    manual_thinking: bool = False
    """The provider requires the open turn to begin with thinking."""
    held_on_server: bool = False
    """Part of the history is not in the request."""
    continues: str = ""
    """The stored reply that this request follows."""
    reply_is_stored: bool = False
    cache_lifetime: str = ""
    """As the request names it, such as "1h"."""
    free_markers: int = 2
    """How many more cache markers the request may have."""
    head_is_marked: bool = False
    """The tools or the system text have a cache marker."""
    head_lives_an_hour: bool = False
    """One of those markers asks for the long lifetime."""
    background: bool = False
    """The reply is fetched later, by another route."""
    several_replies: bool = False
    only_warms_cache: bool = False
    """No output is wanted."""
    resumes: bool = False
    """It carries a token of an earlier reply, which holds only if the request is as it was then."""
    tools_updated: bool = False
    """An item of the history changes the tools, so those that the request lists may no longer hold."""


@dataclass(frozen=True, eq=False)
class Prompt:
    model: str
    conversation: Conversation
    tools: tuple[Tool, ...] = ()
    options: Options = Options()
    preamble_tokens: int = 0
    """Tool definitions and instructions that stand outside the messages."""
    instructions: str = ""
    """System text that stands outside the messages."""
    tools_digest: str = ""

    @property
    def head_tokens(self) -> int:
        """The tools and the opening system text, which no fold changes."""
        system = [message.tokens for message in self.conversation.opening if message.role is Role.SYSTEM]
        return self.preamble_tokens + sum(system)

    @property
    def tokens(self) -> int:
        return self.preamble_tokens + self.conversation.tokens


class Stop(StrEnum):
    FINISHED = "finished"
    LENGTH = "length"
    OTHER = "other"
    """A refusal, a filter or a pause: the provider's own decision, which the gateway leaves alone."""


@dataclass(frozen=True, slots=True)
class Usage:
    input: int = 0
    """The whole prompt, cache reads and writes included."""
    cache_read: int | None = None
    """None where the provider does not say."""
    cache_write: int = 0
    output: int = 0
    long_cache_write: int = 0
    """The part of `cache_write` that was bought for `long_lifetime`."""
    long_lifetime: str = "1h"
    service_tier: str = ""
    speed: str = ""
    input_audio: int = 0
    output_audio: int = 0
    """Audio tokens are among `input` and `output`."""
    web_searches: int = 0
    side_calls: tuple[SideCall, ...] = ()
    stated_usd: float | None = None
    """What the provider says that all of this cost."""


@dataclass(frozen=True, slots=True)
class SideCall:
    """A call that the provider made by itself and bills apart, such as a compaction or a question to an advisor."""

    model: str
    """Empty for the model that answered."""
    usage: Usage


@dataclass(frozen=True, slots=True)
class Reply:
    parts: tuple[Part, ...]
    stop: Stop = Stop.FINISHED
    usage: Usage | None = None
    model: str = ""

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


@dataclass(frozen=True, slots=True)
class Amendment:
    """A reply as the client should get it. Thinking and unknown blocks stay as they are."""

    text: str
    calls: tuple[Call | None, ...]
    """One for each of the reply's calls, None to withhold it, and then any new ones."""
