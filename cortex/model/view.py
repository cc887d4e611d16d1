"""What is sent upstream: the client's messages, some of them edited, with the gateway's own between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cortex.model.conversation import Message, Result, Role


@dataclass(frozen=True, slots=True)
class Edited:
    """A client's message with a few parts changed. Its wire format keeps every other field."""

    message: Message
    drop_thinking: bool = False
    texts: Mapping[int, str] = field(default_factory=dict)
    """New text for a text or a result, or new arguments for a call, by position among the message's parts."""


@dataclass(frozen=True, slots=True)
class Note:
    """A message in the gateway's own words."""

    text: str
    role: Role = Role.USER
    breakpoint: bool = False
    """The prefix up to here outlives the next fold, so it is worth a cache marker."""


Entry = Message | Edited | Note | Result
"""A bare `Result` is the gateway's answer to a call."""
