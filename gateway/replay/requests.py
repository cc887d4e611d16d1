"""The requests that a client must have sent, worked out from its log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from cortex.model.conversation import Conversation, Message, Role, Text
from cortex.model.prompt import Prompt, Tool
from cortex.text.tokens import estimate_tokens
from gateway.transcripts import Transcript
from gateway.wire.jsonio import dumps

# The usual size of what a client sends but does not log, by tools that only it has. Without this the part of the
# bill that cannot be folded would be missing, and the saving too large.
_UNLOGGED_TOKENS = (
    ({"Bash", "Read", "Edit", "Grep", "Glob", "TodoWrite"}, 18_000),
    ({"exec_command", "apply_patch", "shell", "shell_command"}, 8_000),
    ({"bash", "read", "edit"}, 1_500),
)
_ALWAYS_OFFER_TOOLS = ("claude-code", "codex", "pi")


@dataclass(frozen=True, slots=True)
class Sent:
    prompt: Prompt
    reply: Sequence[Message]
    idle_s: float
    starts_anew: bool
    """It is the first request, or the first after the client compacted its history."""


def _as_sent(messages: Sequence[Message]) -> tuple[Message, ...]:
    """An agent without function calling sends its command's output as a user message."""
    sent = list(messages[:1])
    for before, message in pairwise(messages):
        is_output = before.role is Role.ASSISTANT and not before.calls and [r.call_id for r in message.results] == [""]
        sent.append(replace(message, role=Role.USER, parts=(Text(message.results[0].text),)) if is_output else message)
    return tuple(sent)


def _replies(transcript: Transcript) -> list[tuple[int, list[Message]]]:
    """Each reply and where it starts. Some formats write one reply as several messages."""
    replies: list[tuple[int, list[Message]]] = []
    compacted = {compaction.at for compaction in transcript.compactions}
    for at, message in enumerate(transcript.messages):
        if message.role is Role.ASSISTANT:
            if not at or at in compacted or transcript.messages[at - 1].role is not Role.ASSISTANT:
                replies.append((at, []))
            replies[-1][1].append(message)
    return replies


def _preamble_tokens(transcript: Transcript, called: set[str], opening: Sequence[Message], unlogged: int | None) -> int:
    tools = estimate_tokens(dumps(transcript.tools).decode()) if transcript.tools else 0
    if unlogged is not None:
        return tools + unlogged
    if transcript.first_input_tokens:
        return max(tools, transcript.first_input_tokens - sum(message.tokens for message in opening))
    if opening and opening[0].role is Role.SYSTEM and transcript.format != "claude-code":
        return tools
    return tools + next((tokens for names, tokens in _UNLOGGED_TOKENS if names & called), 0)


def requests_of(transcript: Transcript, model: str, unlogged_tokens: int | None) -> Iterator[Sent]:
    transcript = replace(transcript, messages=_as_sent(transcript.messages))
    messages = transcript.messages
    if not (replies := _replies(transcript)):
        return
    called = {call.name for message in messages for call in message.calls}
    # The router asks only whether there are tools, and whether one has the recall tool's name.
    offers_tools = called or transcript.tools or transcript.format in _ALWAYS_OFFER_TOOLS
    tools = tuple(map(Tool, sorted(called) or [""])) if offers_tools else ()
    preamble = _preamble_tokens(transcript, called, messages[: replies[0][0]], unlogged_tokens)
    conversation, last_at, last_time = None, 0, None
    for at, reply in replies:
        anew = conversation is None or any(last_at < compaction.at <= at for compaction in transcript.compactions)
        conversation = Conversation.of(transcript.history_before(at), conversation)
        time = (messages[at - 1].time if at else None) or reply[0].time
        idle_s = max(time - last_time, 0) if time and last_time else 0
        yield Sent(Prompt(model, conversation, tools, preamble_tokens=preamble), reply, idle_s, anew)
        last_at, last_time = at, time or last_time
