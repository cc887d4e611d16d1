"""Claude Code's logs: a tree of lines, in which each block of a reply has a line of its own."""

from dataclasses import replace

from cortex.model.conversation import Message, Role, Text
from gateway.transcripts.base import Compaction, Document, Transcript, branch, epoch, reading
from gateway.wire import WIRES
from gateway.wire.jsonio import Json

_WIRE = WIRES["messages"]
_TURNS = ("user", "assistant")


def read(document: Document) -> list[Transcript] | None:
    if not document.has(lambda line: "parentUuid" in line or "leafUuid" in line or "sessionId" in line):
        return None
    lines, active = _tree(document)
    messages: list[Message] = []
    compactions: list[Compaction] = []
    replies: dict[str, int] = {}
    open_calls: set[str] = set()
    model, first_input = None, None
    for uuid, (place, line) in lines.items():
        with reading(place):
            if not (message := _message(line)):
                continue
            body = line.get("message") or {}
            answered = {result.call_id for result in message.results}
            # Parallel calls and their results hang off the branch as siblings.
            if uuid not in active and body.get("id") not in replies and not answered & open_calls:
                continue
            open_calls.difference_update(answered)
            open_calls.update(call.id for call in message.calls)
            if line.get("isCompactSummary") and messages:
                compactions.append(Compaction(len(messages), (message,)))
            elif (at := replies.get(body.get("id", ""))) is not None:
                messages[at] = replace(messages[at], parts=messages[at].parts + message.parts)
            elif answered and messages and messages[-1].results:
                messages[-1] = replace(message, parts=messages[-1].parts + message.parts)
            else:
                if message.role is Role.ASSISTANT:
                    if not replies:
                        first_input = _WIRE.read_usage(body.get("usage") or {}).input or None
                    replies[body.get("id") or uuid], model = len(messages), body.get("model")
                messages.append(message)
    return [Transcript(document.name, "claude-code", tuple(messages), (), model, first_input, tuple(compactions))]


def _tree(document: Document) -> tuple[dict[str, tuple[str, Json]], set[str]]:
    """The lines by id, and the ids of the branch that survived every rewind."""
    # A sub-agent's lines are not the main conversation, unless the file is that sub-agent's own.
    has_main = document.has(lambda line: line.get("type") in _TURNS and not line.get("isSidechain"))
    lines: dict[str, tuple[str, Json]] = {}
    parents: dict[str, str | None] = {}
    previous = leaf = None
    for place, line in document.entries():
        uuid = str(line.get("uuid") or place)
        if uuid in lines or (has_main and line.get("isSidechain")) or not line.keys() & {"uuid", "message"}:
            continue
        parent = line.get("parentUuid", "") or line.get("logicalParentUuid")
        is_root = line.get("parentUuid", "") is None and line.get("subtype") != "compact_boundary"
        # A link to a line that was never written must not cut off all that came before.
        parents[uuid] = None if is_root else str(parent) if str(parent) in lines else previous
        lines[uuid], previous = (place, line), uuid
        if line.get("type") in _TURNS or _queued_prompt(line):
            leaf = uuid
    return lines, set(branch(parents, leaf))


def _queued_prompt(line: Json) -> object:
    """What the user typed while the model was working."""
    attachment = line.get("attachment")
    return isinstance(attachment, dict) and attachment.get("type") == "queued_command" and attachment.get("prompt")


def _message(line: Json) -> Message | None:
    time = epoch(line.get("timestamp"))
    if prompt := _queued_prompt(line):
        return _WIRE.read_message({"role": "user", "content": prompt}, time=time)
    # The client writes errors and stand-in replies as the assistant's; no model said them.
    if line.get("type") not in _TURNS or line["message"].get("model") == "<synthetic>":
        return None
    message = _WIRE.read_message(line["message"], time=time)
    if (line.get("isMeta") or line.get("isCompactSummary")) and all(isinstance(part, Text) for part in message.parts):
        return replace(message, role=Role.SYSTEM)
    return message
