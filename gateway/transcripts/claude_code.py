"""Claude Code's logs: a tree of lines, in which each block of a reply and each result has a line of its own."""

from collections import defaultdict
from dataclasses import dataclass, replace

from cortex.model.conversation import Message
from gateway.transcripts.base import MAIN_THREAD, LoggedRequest, Session, Transcript, transcript_of_log
from gateway.transcripts.claude_lines import Kind, Line, Lines
from gateway.transcripts.records import Log
from gateway.transcripts.tree import Step
from gateway.wire.jsonio import Json

_UNIQUE_ID_CHARS = 20  # Local servers number their replies, so a shorter id says nothing across files.


def recognises(record: Json) -> bool:
    message = record.get("message")
    if isinstance(message, dict) and "parts" in message:
        return False  # Qwen Code has the same tree around Gemini's messages.
    if "parentUuid" in record or "leafUuid" in record or record.get("type") == "file-history-snapshot":
        return True
    return "sessionId" in record and "type" in record and "role" not in record


def read(log: Log) -> Transcript:
    lines = Lines(log)
    # A sub-agent's lines are not the conversation, unless the file is that sub-agent's own.
    has_main = any(line.message and not line.sidechain for line in lines.own)
    tree = _Tree(has_main)
    for line in _parents_first(lines.own):
        tree.add(line)
    requests = tree.requests
    for agent, reported in lines.of_subagents.items():
        subagent = _Tree(has_main=False)
        for line in reported:
            subagent.add(line)
        requests += [replace(request, thread=agent, maybe_copy=True) for request in subagent.requests]
    is_subagent = not has_main and any(line.sidechain for line in lines.own)
    session = Session("claude-code", lines.session_id, lines.folder, lines.git_branch, is_subagent)
    return transcript_of_log(log.name, session, tree.leaf(), requests, log.notices)


def _parents_first(lines: list[Line]) -> list[Line]:
    """The client sometimes writes a result before its call."""
    unwritten = {line.uuid for line in lines if line.uuid}
    waiting: dict[str, list[Line]] = defaultdict(list)
    ordered = []
    for line in lines:
        if line.parent in unwritten:
            waiting[line.parent].append(line)
            continue
        ready = [line]
        while ready:
            ordered.append(placed := ready.pop())
            unwritten.discard(placed.uuid)
            ready += reversed(waiting.pop(placed.uuid, []))
    return ordered + [line for circle in waiting.values() for line in circle]


@dataclass(eq=False, slots=True)
class _Round:
    """A reply and its results. Their lines come one by one, and parallel calls hang off the branch as siblings."""

    request: LoggedRequest
    reply: Step
    results: Step

    def is_continued_by(self, line: Line) -> bool:
        """Behind some proxies all replies have one id, and only their counts tell them apart."""
        known = self.request.usage
        return not known or not line.usage or known.input == line.usage.input


@dataclass(frozen=True, slots=True)
class _Place:
    """Where the conversation stands after a line."""

    step: Step
    thread: str = MAIN_THREAD
    round: _Round | None = None


class _Tree:
    def __init__(self, has_main: bool) -> None:
        self.requests: list[LoggedRequest] = []
        self._has_main = has_main
        self._lines: dict[str, Line] = {}
        self._places: dict[str, _Place] = {}
        self._newest: dict[bool, _Place] = {}
        """Of the main agent, and of any sub-agent."""
        self._leaf = Step()
        self._replies: dict[str, _Round] = {}
        self._open_calls: dict[str, _Round] = {}
        self._queued: list[Message] = []
        self._kept_by_compaction: list[Message] = []
        self._last_request_failed = False

    def leaf(self) -> Step:
        """The end of the branch that survived every rewind."""
        return self._with_queued(self._leaf)

    def add(self, line: Line) -> None:
        if line.kind is Kind.QUEUED and line.message:
            self._queued.append(line.message)
            return
        if line.uuid in self._lines:
            return  # A resumed session writes old lines again.
        place = self._place_after(line, self._parent_of(line))
        self._lines[line.uuid] = line
        self._places[line.uuid] = self._newest[line.sidechain] = place
        if line.kind is Kind.API_ERROR or line.kind is Kind.REPLY:
            self._last_request_failed = line.kind is Kind.API_ERROR
        if line.message and line.kind is not Kind.NOTE and place.thread == MAIN_THREAD:
            self._leaf = place.step

    def _parent_of(self, line: Line) -> _Place:
        if not line.is_root:
            if line.parent in self._places and not self._is_misplaced(line):
                return self._places[line.parent]
            # A link to a line that was never written must not cut off all that came before.
            if line.sidechain in self._newest:
                return self._newest[line.sidechain]
        return _Place(Step(), line.uuid if line.sidechain and self._has_main else MAIN_THREAD)

    def _is_misplaced(self, line: Line) -> bool:
        """The client can hang a prompt on a progress line from long before, although nothing was rewound."""
        if line.kind is not Kind.PROMPT:
            return False
        parent = self._lines[line.parent].kind
        return parent is Kind.TOOL_PROGRESS or (parent is Kind.HOOK_PROGRESS and self._last_request_failed)

    def _place_after(self, line: Line, parent: _Place) -> _Place:
        if line.kind is Kind.COMPACTION:
            self._kept_by_compaction = self._messages_between(*line.kept) if line.kept else []
        if line.cleared_calls:
            return replace(parent, step=parent.step.with_results_cleared(line.cleared_calls))
        if not (message := line.message):
            return parent
        if line.kind is Kind.REPLY:
            return self._add_reply(line, message, parent)
        if line.kind is Kind.SUMMARY and parent.step.last_message():
            return _Place(parent.step.compacted_to([message, *self._kept_by_compaction]), parent.thread)
        answered = [self._open_calls.pop(result.call_id, None) for result in message.results]
        if round_ := next(filter(None, answered), None):
            earlier = round_.results.message
            round_.results.message = replace(message, parts=earlier.parts + message.parts) if earlier else message
            return self._within(round_, parent)
        return replace(parent, step=parent.step.then(message))

    def _add_reply(self, line: Line, message: Message, parent: _Place) -> _Place:
        round_ = self._replies.get(line.reply_id)
        if round_ and round_.reply.message and round_.is_continued_by(line):
            whole = replace(round_.reply.message, parts=round_.reply.message.parts + message.parts)
        else:
            after = self._with_queued(parent.step) if parent.thread == MAIN_THREAD else parent.step
            request = LoggedRequest(after, (), line.model, time=after.time() or message.time, thread=parent.thread)
            self.requests.append(request)
            reply, whole = after.then(), message
            round_ = self._replies[line.reply_id] = _Round(request, reply, reply.then())
        round_.reply.message = whole
        request = round_.request
        request.reply = (whole,)
        request.stated_miss = line.stated_miss or request.stated_miss
        # The lines that are written while a reply streams have only the output so far.
        if line.usage and (not request.usage or line.usage.output >= request.usage.output):
            request.usage = line.usage
        if len(line.reply_id) >= _UNIQUE_ID_CHARS and request.usage:
            request.id = f"{line.reply_id} {request.usage.input}"
        self._open_calls.update((call.id, round_) for call in message.calls)
        return self._within(round_, parent)

    def _within(self, round_: _Round, parent: _Place) -> _Place:
        """What was said between two lines of a round stays on the branch."""
        return parent if parent.round is round_ else _Place(round_.results, round_.request.thread, round_)

    def _with_queued(self, step: Step) -> Step:
        for message in self._queued:
            step = step.then(message)
        self._queued = []
        return step

    def _messages_between(self, first: str, last: str) -> list[Message]:
        if first not in self._places or last not in self._places:
            return []
        start = self._places[first]
        opens_round = start.round and start.step is start.round.results
        return self._places[last].step.messages_from(start.step.parent if opens_round else start.step)
