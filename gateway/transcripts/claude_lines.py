"""What each line of a Claude Code log means. Most of a log is copies for the screen, dropped as it is read."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from cortex.model.conversation import Message, Role, Text
from cortex.model.prompt import Usage
from cortex.spending.causes import Miss
from gateway.transcripts.records import Log, epoch, text_in, usage_in
from gateway.wire import WIRES
from gateway.wire.jsonio import Json

_WIRE = WIRES["messages"]
# The attachments that the model is shown, and the field that has their text.
_NOTE_FIELDS = {
    "agent_listing_delta": "addedLines",
    "deferred_tools_delta": "addedLines",
    "edited_text_file": "snippet",
    "hook_additional_context": "content",
    "mcp_instructions_delta": "addedBlocks",
    "nested_memory": "content",
    "skill_listing": "content",
}
_STATED_MISSES = {
    "messages_changed": Miss.HISTORY_CHANGED,
    "model_changed": Miss.OTHER_MODEL,
    "system_changed": Miss.SYSTEM_CHANGED,
    "tools_changed": Miss.TOOLS_CHANGED,
}
_TASK_NOTICES = ("<task-notification>", '{"task_id"')


class Kind(Enum):
    PROMPT = auto()
    REPLY = auto()
    RESULTS = auto()
    NOTE = auto()
    """Text that the client attached by itself."""
    QUEUED = auto()
    """Said while the model worked, on a line outside the tree. The next request carried it."""
    COMPACTION = auto()
    SUMMARY = auto()
    API_ERROR = auto()
    HOOK_PROGRESS = auto()
    TOOL_PROGRESS = auto()
    OTHER = auto()


@dataclass(slots=True)
class Line:
    uuid: str
    kind: Kind = Kind.OTHER
    message: Message | None = None
    parent: str = ""
    is_root: bool = False
    sidechain: bool = False
    reply_id: str = ""
    model: str | None = None
    usage: Usage | None = None
    stated_miss: Miss | None = None
    cleared_calls: frozenset[str] = frozenset()
    """The calls whose results a micro-compaction removed."""
    kept: tuple[str, str] | None = None
    """The first and last of the lines that a compaction kept."""


class Lines:
    """A whole log."""

    def __init__(self, log: Log) -> None:
        self.own: list[Line] = []
        self.of_subagents: dict[str, list[Line]] = defaultdict(list)
        """What progress lines report of each sub-agent's conversation."""
        self.session_id = self.folder = self.git_branch = ""
        self._queue: deque[Message | None] = deque()
        self._attached: set[str] = set()
        for place, record in log.entries:
            with log.reading(place):
                self._read(place, record)
        # Newer versions log a queued message twice: as it leaves the queue, and as an attachment.
        self.own = [
            line for line in self.own if line.uuid or not (line.message and line.message.text in self._attached)
        ]

    def _read(self, place: str, record: Json) -> None:
        self.session_id = text_in(record, "sessionId") or self.session_id
        self.git_branch = text_in(record, "gitBranch") or self.git_branch
        self.folder = self.folder or text_in(record, "cwd")  # Later lines follow the shell into other folders.
        if record.get("type") == "queue-operation":
            self._follow_queue(record)
        elif record.keys() & {"uuid", "message", "attachment"}:
            line = _line(place, record)
            self.own.append(line)
            if line.message and record.get("type") == "attachment" and line.kind is not Kind.NOTE:
                self._attached.add(line.message.text)
            if line.kind is Kind.TOOL_PROGRESS and record["data"].get("type") == "agent_progress":
                self._read_subagent(place, record)

    def _read_subagent(self, place: str, record: Json) -> None:
        if reported := record["data"].get("message"):
            agent = text_in(record["data"], "agentId") or text_in(record, "parentToolUseID") or "sub-agent"
            self.of_subagents[agent].append(_line(place, reported))

    def _follow_queue(self, record: Json) -> None:
        content, time = record.get("content"), epoch(record.get("timestamp"))
        message = _queued_message(content, time) if content else None
        match record.get("operation"):
            case "enqueue":
                self._queue.append(message)
            case "dequeue" if self._queue:  # It opens the next turn, as an ordinary line.
                self._queue.popleft()
            case "remove" if self._queue:  # It joins the running turn.
                oldest = self._queue.popleft()
                if joined := message or oldest:
                    self.own.append(Line("", Kind.QUEUED, replace(joined, time=time)))
            case "popAll":  # The user took it back.
                self._queue.clear()


def _line(place: str, record: Json) -> Line:
    line = Line(text_in(record, "uuid") or place, sidechain=bool(record.get("isSidechain")))
    line.parent = text_in(record, "parentUuid") or text_in(record, "logicalParentUuid")
    line.is_root = record.get("parentUuid", "") is None and record.get("subtype") != "compact_boundary"
    match record.get("type"), record.get("subtype"):
        case "user" | "assistant", _:
            _read_turn(line, record)
        case "attachment", _:
            _read_attachment(line, record)
        case "progress", _:
            is_hook = record["data"].get("type") == "hook_progress"
            line.kind = Kind.HOOK_PROGRESS if is_hook else Kind.TOOL_PROGRESS
        case "system", "api_error":
            line.kind = Kind.API_ERROR
        case "system", "compact_boundary":
            line.kind = Kind.COMPACTION
            if kept := (record.get("compactMetadata") or {}).get("preservedSegment"):
                line.kept = text_in(kept, "headUuid"), text_in(kept, "tailUuid")
        case "system", "microcompact_boundary":
            line.cleared_calls = frozenset((record.get("microcompactMetadata") or {}).get("compactedToolIds") or ())
    return line


def _read_turn(line: Line, record: Json) -> None:
    body = record["message"]
    # The client writes errors and stand-in replies as the assistant's; no model said them.
    if body.get("model") == "<synthetic>":
        line.kind = Kind.API_ERROR if record.get("isApiErrorMessage") else Kind.OTHER
        return
    message = line.message = _WIRE.read_message(body, time=epoch(record.get("timestamp")))
    if message.role is Role.ASSISTANT:
        line.kind = Kind.REPLY
        line.reply_id = text_in(body, "id") or line.uuid
        line.model, line.usage = text_in(body, "model") or None, _whole_usage(body)
        match body:
            case {"diagnostics": {"cache_miss_reason": {"type": str(reason)}}}:
                line.stated_miss = _STATED_MISSES.get(reason)
    elif message.results:
        line.kind = Kind.RESULTS
    else:
        line.kind = Kind.SUMMARY if record.get("isCompactSummary") else Kind.PROMPT
        is_clients = record.get("isMeta") or line.kind is Kind.SUMMARY
        if is_clients and all(isinstance(part, Text) for part in message.parts):
            line.message = replace(message, role=Role.SYSTEM)


def _whole_usage(body: Json) -> Usage | None:
    """A line that lacks a part of its input count would pass for another request than the other lines of its reply."""
    usage = usage_in(body, _WIRE)
    return usage if usage and body["usage"].get("input_tokens") is not None else None


def _read_attachment(line: Line, record: Json) -> None:
    attachment, time = record["attachment"], epoch(record.get("timestamp"))
    kind = attachment.get("type")
    if kind == "queued_command" and attachment.get("prompt"):
        line.kind = Kind.PROMPT if "uuid" in record else Kind.QUEUED
        line.message = _queued_message(attachment["prompt"], time)
        if attachment.get("isMeta") or attachment.get("commandMode") == "task-notification":
            line.message = replace(line.message, role=Role.SYSTEM)
    elif kind in _NOTE_FIELDS and (text := _note_text(attachment.get(_NOTE_FIELDS[kind]))):
        line.kind, line.message = Kind.NOTE, Message(Role.SYSTEM, (Text(text),), time=time)


def _queued_message(content: Any, time: float | None) -> Message:
    """The user's words, unless a background task sent them."""
    message = _WIRE.read_message({"role": "user", "content": content}, time=time)
    return replace(message, role=Role.SYSTEM) if message.text.startswith(_TASK_NOTICES) else message


def _note_text(value: object) -> str:
    if isinstance(value, dict):
        return text_in(value, "content")
    if isinstance(value, list):
        return "\n".join(map(str, value))
    return str(value or "")
