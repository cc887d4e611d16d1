"""A log's requests as the gateway would have received them. What the log leaves out is sized from its counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

from cortex.model.accounts import plausible_ratio
from cortex.model.conversation import Conversation, Message, Role, Text
from cortex.model.prompt import Prompt, Tool
from cortex.text.tokens import estimate_tokens
from gateway.replay.assumptions import Assumptions
from gateway.transcripts import LoggedRequest, Transcript
from gateway.wire.jsonio import dumps

# The usual size of what a client sends but does not log, by tools that only it has. Without this the part of the
# bill that cannot be folded would be missing, and the saving too large.
_UNLOGGED_TOKENS = (
    ({"Bash", "Read", "Edit", "Grep", "Glob", "TodoWrite"}, 18_000),
    ({"exec_command", "apply_patch", "shell", "shell_command"}, 8_000),
    ({"bash", "read", "edit"}, 1_500),
)
_ALWAYS_OFFER_TOOLS = ("claude-code", "codex", "opencode", "pi")


@dataclass(frozen=True, slots=True)
class Received:
    logged: LoggedRequest
    prompt: Prompt
    extends_previous: bool
    """It is the previous request with more messages: not the first, nor one after a rewind or a compaction."""
    ratio: float
    """The provider's tokens for each estimated one."""


class Thread:
    """The requests of one agent, in order."""

    def __init__(self, transcript: Transcript, requests: Sequence[LoggedRequest], assumed: Assumptions) -> None:
        self._transcript, self._requests, self._assumed = transcript, requests, assumed
        self._called = {call.name for request in requests for message in request.reply for call in message.calls}
        self._added = [None, *[later.after.added_since(earlier.after) for earlier, later in pairwise(requests)]]
        """What each request adds to the one before it, if it only adds."""
        self._sizes: list[int] = []
        for request, added in zip(requests, self._added, strict=True):
            tokens = sum([message.tokens for message in (request.history if added is None else added)])
            self._sizes.append(tokens if added is None else self._sizes[-1] + tokens)

    @property
    def is_subagent(self) -> bool:
        return self._transcript.session.is_subagent or bool(self._requests[0].thread)

    @cached_property
    def has_cache(self) -> bool:
        """Unless the log's counts show that nothing was ever read from one."""
        reads = [request.usage.cache_read for request in self._requests if request.usage]
        return set(reads) != {0}

    @property
    def largest_prompt(self) -> int:
        counted = [request.usage.input for request in self._requests if request.usage]
        return max(counted or self._sizes)

    def __iter__(self) -> Iterator[Received]:
        tools, preamble, ratios = self._tools(), self._assumed_preamble(), self._ratios()
        as_sent = cache(_as_sent)  # The engine reuses its work on the very same messages.
        conversation = None
        history: tuple[Message, ...] = ()
        for request, added, size in zip(self._requests, self._added, self._sizes, strict=True):
            if added is None:
                history = tuple(map(as_sent, request.history))
            else:
                history += tuple(map(as_sent, added))
            conversation = Conversation.of(history, conversation)
            ratio = ratios.get(request.model, 1.0)
            if request.usage:
                ratio = min(ratio, request.usage.input / max(size, 1))
                preamble = max(round(request.usage.input / ratio) - size, 0)
            prompt = Prompt(self._assumed.model or request.model or "", conversation, tools, preamble_tokens=preamble)
            yield Received(request, prompt, added is not None, ratio)

    def _tools(self) -> tuple[Tool, ...]:
        """The router asks only whether there are tools, and whether one has the recall tool's name."""
        if self._called:
            return tuple(map(Tool, sorted(self._called)))
        offers_tools = self._transcript.tools or self._transcript.format in _ALWAYS_OFFER_TOOLS
        return (Tool(""),) if offers_tools else ()

    def _assumed_preamble(self) -> int:
        """For requests that come before any count."""
        transcript, opening = self._transcript, self._requests[0].history[:1]
        tools = estimate_tokens(dumps(transcript.tools).decode()) if transcript.tools else 0
        for stated in (self._assumed.unlogged_tokens, transcript.unlogged_tokens):
            if stated is not None:
                return tools + stated
        if opening and opening[0].role is Role.SYSTEM and transcript.format != "claude-code":
            return tools
        return tools + next((tokens for names, tokens in _UNLOGGED_TOKENS if names & self._called), 0)

    def _ratios(self) -> dict[str | None, float]:
        """How fast each model's counts grow with the estimates.

        A median, because text that the log leaves out makes some steps look large, and no fold would remove it.
        """
        steps: dict[str | None, list[tuple[float, int]]] = {}
        for (before, was), (after, size) in pairwise(zip(self._requests, self._sizes, strict=True)):
            if before.usage and after.usage and before.model == after.model and size > was:
                ratio = plausible_ratio(after.usage.input - before.usage.input, size - was)
                steps.setdefault(after.model, []).append((ratio, size - was))
        return {model: _weighted_median(growth) for model, growth in steps.items()}


def threads_of(transcript: Transcript, assumed: Assumptions) -> list[Thread]:
    by_name: dict[str, list[LoggedRequest]] = {}
    for request in transcript.requests:
        by_name.setdefault(request.thread, []).append(request)
    return [Thread(transcript, requests, assumed) for requests in by_name.values()]


def _weighted_median(values: list[tuple[float, int]]) -> float:
    remaining = sum(weight for _, weight in values) / 2
    for value, weight in sorted(values):
        remaining -= weight
        if remaining <= 0:
            return value
    return 1.0


def _as_sent(message: Message) -> Message:
    """An agent without function calling sends its command's output as a user message."""
    if message.role is not Role.TOOL or [result.call_id for result in message.results] != [""]:
        return message
    return replace(message, role=Role.USER, parts=(Text(message.results[0].text),))
