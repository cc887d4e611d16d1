"""pi's sessions: a list of entries in the first version, and a tree whose last entry is its leaf in later ones."""

from bisect import bisect_left
from typing import Any

from cortex.model.conversation import Call, Message, Part, Result, Role, Text, Thinking
from gateway.transcripts.base import Compaction, Document, Transcript, branch, epoch, reading
from gateway.wire.base import blocks_of, read_block, read_result, well_typed
from gateway.wire.jsonio import Json, dumps


def read(document: Document) -> list[Transcript] | None:
    if not document.has(lambda entry: entry.get("type") == "session" and "cwd" in entry):
        return None
    entries: dict[str, tuple[int, str, Json]] = {}
    parents: dict[str, str | None] = {}
    leaf = None
    for index, (place, entry) in enumerate(document.entries()):
        key, parent = str(entry.get("id", index)), entry.get("parentId", leaf)
        parents[key] = None if parent is None else str(parent) if str(parent) in entries else leaf
        entries[key], leaf = (index, place, entry), key
    messages: list[Message] = []
    indexes: list[int] = []
    compactions: list[Compaction] = []
    model, first_input = None, None
    for index, place, entry in map(entries.__getitem__, branch(parents, leaf)):
        with reading(place):
            if not (message := _message(entry)):
                continue
            if entry["type"] == "compaction" and messages:
                kept = entries.get(entry.get("firstKeptEntryId", ""), (entry.get("firstKeptEntryIndex", index),))[0]
                compactions.append(Compaction(len(messages), (message, *messages[bisect_left(indexes, kept) :])))
                continue
            if message.role is Role.ASSISTANT:
                usage = entry["message"].get("usage") or {}
                if not model:
                    first_input = sum(usage.get(key) or 0 for key in ("input", "cacheRead", "cacheWrite")) or None
                model = entry["message"].get("model")
            messages.append(message)
            indexes.append(index)
    return [Transcript(document.name, "pi", tuple(messages), (), model, first_input, tuple(compactions))]


def _message(entry: Json) -> Message | None:
    body = entry["message"] if entry.get("type") == "message" else entry
    parts: list[Part]
    match body.get("role") or entry.get("type"):
        case "user":
            role, parts = Role.USER, _parts(body["content"])
        case "assistant" if body.get("stopReason") not in ("aborted", "error"):  # pi never sends those back.
            role, parts = Role.ASSISTANT, _parts(body["content"])
        case "toolResult":
            role, parts = Role.TOOL, [read_result(body["toolCallId"], body["content"], bool(body.get("isError")))]
        case "bashExecution" if not body.get("excludeFromContext"):
            output = f"Ran `{body['command']}`\n{body.get('output') or ''}"
            role, parts = Role.TOOL, [Result("", output, bool(body.get("exitCode")))]
        case "compaction" | "branch_summary":
            role, parts = Role.SYSTEM, [Text(f"Summary of the earlier conversation:\n{body['summary']}")]
        case kind if kind != "assistant" and "content" in body:  # Extensions have kinds of their own.
            role, parts = Role.SYSTEM, _parts(body["content"])
        case _:
            return None
    return Message(role, well_typed(parts), time=epoch(entry.get("timestamp"))) if parts else None


def _parts(content: Any) -> list[Part]:
    return [_part(block) for block in blocks_of(content)]


def _part(block: Json) -> Part:
    if block.get("type") == "toolCall":
        return Call(block["id"], block["name"], dumps(block.get("arguments") or {}).decode())
    if block.get("type") == "thinking":
        return Thinking(block.get("thinking") or "", len(block.get("thinkingSignature") or ""))
    return read_block(block)
