"""opencode's sessions, as `opencode export` writes them: messages whose parts hold each call with its result."""

from collections.abc import Iterator

from cortex.model.conversation import Call, Message, Opaque, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Usage
from cortex.text.tokens import IMAGE_TOKENS
from gateway.transcripts.base import LoggedRequest, Session, Transcript, transcript_of_log
from gateway.transcripts.records import Document, Log, count_in, epoch, reading, text_in
from gateway.transcripts.tree import Step
from gateway.wire.content import well_typed
from gateway.wire.jsonio import Json, dumps

_INLINED_FILES = ("text/plain", "application/x-directory")  # Their content follows as a text part.


def read(document: Document) -> list[Transcript] | None:
    if not _is_export(document.values[0]):
        return None
    transcripts = []
    for number, (place, export) in enumerate(document.entries(), 1):
        with reading(place):
            name = f"{document.name}#{number}" if len(document.values) > 1 else document.name
            entries = [(f"{name}, message {at}", entry) for at, entry in enumerate(export["messages"], 1)]
            transcripts.append(read_session(export["info"], Log(name, entries)))
    return transcripts


def _is_export(value: object) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("info"), dict) or "messages" not in value:
        return False
    return text_in(value["info"], "id").startswith("ses") or "projectID" in value["info"]


def read_session(info: Json, log: Log) -> Transcript:
    """Each entry of the log is a message: its `info` and its `parts`."""
    history = _History()
    for place, entry in log.entries:
        with log.reading(place):
            history.add(entry["info"], entry["parts"])
    # What the user has undone stays in storage until the next prompt.
    undone = history.starts.get(text_in(info.get("revert") or {}, "messageID"))
    session = Session(
        "opencode", text_in(info, "id"), text_in(info, "directory"), is_subagent=bool(info.get("parentID"))
    )
    return transcript_of_log(log.name, session, undone or history.tip, history.requests, log.notices)


class _History:
    def __init__(self) -> None:
        self.tip = Step()
        self.requests: list[LoggedRequest] = []
        self.starts: dict[str, Step] = {}
        """Where each message begins, by its id."""
        self._first_kept: Step | None = None
        self._cleared_at: dict[str, float] = {}
        """When the client pruned the result of each call, until a request has shown it."""

    def add(self, info: Json, parts: list[Json]) -> None:
        time = epoch((info.get("time") or {}).get("created"))
        self.tip = self.starts[text_in(info, "id")] = self.tip.then()
        if info["role"] == "user":
            self._add_prompt(parts, time)
            return
        if info["role"] != "assistant":
            raise ValueError("a message is neither the user's nor the assistant's")
        for step_parts in _by_request(parts):
            self._add_reply(info, step_parts, time)
            time = self.tip.time()

    def _add_prompt(self, parts: list[Json], time: float | None) -> None:
        typed: list[Part] = []
        added: list[Part] = []
        for part in parts:
            if part["type"] == "text" and not part.get("ignored"):
                (added if part.get("synthetic") else typed).append(Text(part["text"]))
            elif part["type"] == "file" and part.get("mime") not in _INLINED_FILES:
                typed.append(_file(part))
            elif part["type"] == "compaction":
                self._first_kept = self.starts.get(text_in(part, "tail_start_id"))
        for role, said in ((Role.USER, typed), (Role.SYSTEM, added)):
            if said:
                self.tip = self.tip.then(Message(role, well_typed(said), time=time))

    def _add_reply(self, info: Json, parts: list[Json], time: float | None) -> None:
        self._prune(time)
        reply = Message(Role.ASSISTANT, well_typed([said for part in parts if (said := _said(part))]), time=time)
        finish = next((part for part in parts if part["type"] == "step-finish"), None)
        usage = _usage((finish or info).get("tokens") or {})
        error = info.get("error")
        # A command that the user ran is stored as a reply, but no step of a model began it.
        if usage or (reply.parts and not error and any(part["type"] == "step-start" for part in parts)):
            # A fork gives its copies new ids, and keeps their times.
            same_in_forks = f"opencode {time} {usage.input} {usage.output}" if usage and time else ""
            model = text_in(info, "modelID") or None
            self.requests.append(LoggedRequest(self.tip, (reply,), model, usage, time, same_in_forks))
        if not reply.parts or (error and error.get("name") != "MessageAbortedError"):
            return
        if not info.get("summary"):
            self.tip = self.tip.then(reply)
            self._add_results(parts, time)
        elif not error:
            summary = Message(Role.SYSTEM, (Text(reply.text),), time=time)
            self.tip = self.tip.compacted_to([summary, *self.tip.messages_from(self._first_kept)])

    def _add_results(self, parts: list[Json], asked: float | None) -> None:
        for part in parts:
            if part["type"] == "tool":
                times = part["state"].get("time") or {}
                self.tip = self.tip.then(Message(Role.TOOL, (_result(part),), time=epoch(times.get("end")) or asked))
                if cleared := epoch(times.get("compacted")):
                    self._cleared_at[part["callID"]] = cleared

    def _prune(self, now: float | None) -> None:
        if due := {call for call, cleared in self._cleared_at.items() if now and cleared <= now}:
            self.tip = self.tip.with_results_cleared(due)
            self._cleared_at = {call: cleared for call, cleared in self._cleared_at.items() if call not in due}


def _by_request(parts: list[Json]) -> Iterator[list[Json]]:
    """Early versions put all the requests of a turn into one message."""
    step: list[Json] = []
    for part in parts:
        if part["type"] == "step-start" and any(earlier["type"] == "step-finish" for earlier in step):
            yield step
            step = []
        step.append(part)
    yield step


def _said(part: Json) -> Part | None:
    match part["type"]:
        case "text" if part["text"]:
            return Text(part["text"])
        case "reasoning":
            return Thinking(part.get("text") or "")
        case "tool":
            return Call(part["callID"], part["tool"], dumps(part["state"].get("input") or {}).decode())
    return None


def _result(part: Json) -> Result:
    state = part["state"]
    if state.get("status") != "completed":
        return Result(part["callID"], text_in(state, "error") or "[Tool execution was interrupted]", is_error=True)
    return Result(
        part["callID"], text_in(state, "output"), attachments=tuple(map(_file, state.get("attachments") or ()))
    )


def _file(part: Json) -> Opaque:
    return Opaque("file", IMAGE_TOKENS, text_in(part, "id"))


def _usage(tokens: Json) -> Usage | None:
    cache = tokens.get("cache") or {}
    read, written = count_in(cache, "read"), count_in(cache, "write")
    prompt, output = count_in(tokens, "input") + read + written, count_in(tokens, "output")
    if count_in(tokens, "total") != prompt + output:  # Otherwise the output has the reasoning in it.
        output += count_in(tokens, "reasoning")
    return Usage(input=prompt, cache_read=read, cache_write=written, output=output) if prompt else None
