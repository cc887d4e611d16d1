"""pi's sessions: a list of entries in the first version, and a tree whose last entry is its leaf in later ones."""

from typing import Any

from cortex.model.conversation import Call, Message, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Usage
from gateway.transcripts.base import LoggedRequest, Session, Transcript, transcript_of_log
from gateway.transcripts.records import Log, count_in, epoch, text_in
from gateway.transcripts.tree import Step
from gateway.wire.content import blocks_of, read_block, read_result, well_typed
from gateway.wire.jsonio import Json, dumps


def recognises(record: Json) -> bool:
    return record.get("type") == "session" and "cwd" in record


def read(log: Log) -> Transcript:
    session, is_fork = Session("pi"), False
    steps: dict[str, Step] = {}
    requests = []
    leaf = Step()
    for index, (place, entry) in enumerate(log.entries):
        with log.reading(place):
            if recognises(entry):
                session = Session("pi", text_in(entry, "id"), text_in(entry, "cwd"))
                is_fork = bool(entry.get("parentSession") or entry.get("branchedFrom"))
                continue
            # A link to an entry that was never written must not cut off all that came before.
            parent = Step() if entry.get("parentId", "") is None else steps.get(text_in(entry, "parentId"), leaf)
            message, body = _message(entry), entry.get("message") or {}
            if body.get("role") == "assistant":
                request = _request(parent, body, message, is_fork)
                failed = body.get("stopReason") in ("aborted", "error")
                if request.usage or (message and not failed):
                    requests.append(request)
                if failed:
                    message = None  # pi never sends it back.
            if message and entry.get("type") == "compaction" and parent.last_message():
                first_kept = steps.get(str(entry.get("firstKeptEntryId", entry.get("firstKeptEntryIndex"))))
                leaf = parent.compacted_to([message, *parent.messages_from(first_kept)])
            else:
                leaf = parent.then(message)
            steps[str(entry.get("id", index))] = leaf
    return transcript_of_log(log.name, session, leaf, requests, log.notices)


def _request(after: Step, body: Json, reply: Message | None, is_fork: bool) -> LoggedRequest:
    counts = body.get("usage") or {}
    read, written = count_in(counts, "cacheRead"), count_in(counts, "cacheWrite")
    usage = Usage(
        input=count_in(counts, "input") + read + written,
        cache_read=read,
        cache_write=written,
        output=count_in(counts, "output"),
        long_cache_write=count_in(counts, "cacheWrite1h"),
    )
    sent = epoch(body.get("timestamp"))
    return LoggedRequest(
        after,
        (reply,) if reply else (),
        text_in(body, "model") or None,
        usage if usage.input else None,
        sent or after.time(),
        id=f"pi {sent} {usage.input} {usage.output}" if sent and usage.input else "",
        maybe_copy=is_fork,
    )


def _message(entry: Json) -> Message | None:
    body = entry["message"] if "message" in entry or entry.get("type") == "message" else entry
    parts: list[Part]
    match body.get("role") or entry.get("type"):
        case "user":
            role, parts = Role.USER, _parts(body["content"])
        case "assistant":
            role, parts = Role.ASSISTANT, _parts(body["content"])
        case "toolResult":
            role, parts = Role.TOOL, [read_result(body["toolCallId"], body["content"], bool(body.get("isError")))]
        case "bashExecution" if not body.get("excludeFromContext"):
            output = f"Ran `{body['command']}`\n{body.get('output') or ''}"
            role, parts = Role.TOOL, [Result("", output, bool(body.get("exitCode")))]
        case "compaction" | "branch_summary":
            role, parts = Role.SYSTEM, [Text(f"Summary of the earlier conversation:\n{body['summary']}")]
        case _ if "content" in body:  # Extensions have kinds of their own.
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
