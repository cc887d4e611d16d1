"""Codex's rollouts: Responses items, among events that count tokens or repeat the items for the screen."""

from dataclasses import replace

from cortex.model.conversation import Message, Role, Text
from cortex.model.prompt import Usage
from gateway.transcripts.base import LoggedRequest, Session, Transcript, transcript_of_log
from gateway.transcripts.records import Log, count_in, epoch, text_in
from gateway.transcripts.tree import Step
from gateway.wire import WIRES
from gateway.wire.jsonio import Json

_WIRE = WIRES["responses"]
# How the messages open that the client writes in the user's name.
_INJECTED = (
    "# AGENTS.md instructions",
    "<environment_context>",
    "<recommended_plugins>",
    "<skill>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_instructions>",
)
_COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")


def recognises(record: Json) -> bool:
    return record.get("type") in ("session_meta", "response_item") and "payload" in record


def read(log: Log) -> Transcript:
    rollout = _Rollout()
    for place, record in log.entries:
        with log.reading(place):
            rollout.read(record)
    return transcript_of_log(log.name, rollout.session, rollout.tip, rollout.requests(), log.notices)


class _Rollout:
    def __init__(self) -> None:
        self.session = Session("codex")
        self.tip = Step()
        self._instructions: list[Message] = []
        self._family = ""
        """The id of the session that this one descends from by forks, or its own."""
        self._is_fork = False
        self._model: str | None = None
        self._service_tier = ""
        self._requests: list[LoggedRequest] = []
        self._uncounted: list[LoggedRequest] = []
        """The runs of reply items in this turn that no count has followed yet."""
        self._awaiting_reply: LoggedRequest | None = None
        """Early versions write a request's count before its reply."""
        self._replying: LoggedRequest | None = None
        self._totals: Json = {}
        self._last_count: tuple[str, Usage] | None = None

    def read(self, record: Json) -> None:
        payload, time = record.get("payload") or {}, epoch(record.get("timestamp"))
        match record.get("type"), payload.get("type"):
            case "session_meta", _ if not self._requests:
                self._read_header(payload, time)
            case "turn_context", _:
                self._read_settings(payload)
            case "event_msg", "thread_settings_applied":
                self._read_settings(payload.get("thread_settings") or {})
            case "response_item", kind if kind != "ghost_snapshot":
                self._add(_message(payload, time))
            case "event_msg", "token_count" if payload.get("info"):
                self._read_token_count(payload["info"], time)
            case "token_usage_record", _:
                self._count("token_usage_record", payload["usage"], time)
            case "compacted", _:
                self._end_turn()
                self.tip = self.tip.compacted_to(self._instructions + self._kept_by_compaction(payload, time))
            case "event_msg", "thread_rolled_back":
                self._end_turn()
                self._roll_back(payload["num_turns"])

    def requests(self) -> list[LoggedRequest]:
        requests = self._requests
        if self._is_fork and any(request.usage for request in requests):
            # A sub-agent gets a thinned copy of its parent's log, in which counts and replies can stand alone.
            requests = [request for request in requests if request.usage and request.reply]
        return [replace(request, id=self._id_of(request), maybe_copy=self._is_fork) for request in requests]

    def _id_of(self, request: LoggedRequest) -> str:
        """A fork stamps its copy of the parent's lines with new times, so only their content is the same."""
        if not self._family:
            return ""
        ending = request.reply[-1].digest.hex() if request.reply else ""
        if usage := request.usage:
            return f"{self._family} {ending} {usage.input} {usage.cache_read} {usage.output}"
        prompt = request.after.last_message()
        return f"{self._family} {ending} {prompt.digest.hex() if prompt else ''}"

    def _read_header(self, header: Json, time: float | None) -> None:
        """A fork has its own header, and then those of its ancestors."""
        self._family = text_in(header, "forked_from_id") or text_in(header, "id")
        if self.session.id:
            self._is_fork = self._is_fork or header.get("id") != self.session.id
            return
        self._is_fork = bool(header.get("forked_from_id"))
        source = header.get("source")
        self.session = Session(
            "codex",
            text_in(header, "id"),
            text_in(header, "cwd"),
            text_in(header.get("git") or {}, "branch"),
            is_subagent=isinstance(source, dict) and "subagent" in source,
        )
        if not self._instructions and (text := text_in(header.get("base_instructions") or {}, "text")):
            self._instructions = [Message(Role.SYSTEM, (Text(text),), time=time)]
            self.tip = self.tip.then(self._instructions[0])

    def _read_settings(self, settings: Json) -> None:
        self._model = text_in(settings, "model") or self._model
        if "service_tier" in settings:
            tier = text_in(settings, "service_tier")
            self._service_tier = "priority" if tier == "fast" else tier  # The settings' name for the API's tier.

    def _add(self, message: Message) -> None:
        if message.role is Role.ASSISTANT:
            self._replying = self._replying or self._awaiting_reply or self._new_request(message.time)
            self._replying.reply += (message,)
            self._awaiting_reply = None
        elif message.role is Role.USER:
            self._end_turn()
        else:
            self._replying = None
        self.tip = self.tip.then(message)

    def _new_request(self, time: float | None) -> LoggedRequest:
        request = LoggedRequest(self.tip, (), self._model, time=self.tip.time() or time)
        self._requests.append(request)
        self._uncounted.append(request)
        return request

    def _end_turn(self) -> None:
        self._replying = self._awaiting_reply = None
        self._uncounted = []

    def _read_token_count(self, info: Json, time: float | None) -> None:
        """The event is repeated whenever the rate limits change, with totals that have not moved."""
        before, totals = self._totals, info.get("total_token_usage") or {}
        if totals and totals == before:
            return
        self._totals = totals
        counts = info.get("last_token_usage") or {key: count_in(totals, key) - count_in(before, key) for key in _COUNTS}
        self._count("token_count", counts, time)

    def _count(self, source: str, counts: Json, time: float | None) -> None:
        total, read, written, output = (count_in(counts, key) for key in _COUNTS)
        usage = Usage(input=total, cache_read=read, cache_write=written, output=output, service_tier=self._service_tier)
        if not total:
            return
        if self._last_count and self._last_count[0] != source and self._last_count[1] == usage:
            return  # Newer versions write both kinds of record for one request.
        self._last_count = source, usage
        if not self._uncounted:
            self._awaiting_reply = self._new_request(time)
        # Tools run while a reply streams, so their results can split it into several runs.
        request, *later_runs = self._uncounted
        for run in later_runs:
            request.reply += run.reply
            self._requests.pop()
        request.usage = usage
        self._replying, self._uncounted = None, []

    def _kept_by_compaction(self, payload: Json, time: float | None) -> list[Message]:
        if items := payload.get("replacement_history"):
            return [_message(item, time) for item in items]
        said = [message for message in self.tip.history() if message.role is Role.USER]
        return [*said, Message(Role.SYSTEM, (Text(text_in(payload, "message")),), time=time)]

    def _roll_back(self, turns: int) -> None:
        for step in self.tip.back_to_root():
            if turns > 0 and step.parent and step.message and step.message.role is Role.USER:
                self.tip = step.parent
                turns -= 1


def _message(item: Json, time: float | None) -> Message:
    message = _WIRE.read_message(item, time=time)
    is_injected = message.role is Role.USER and message.text.lstrip().startswith(_INJECTED)
    return replace(message, role=Role.SYSTEM) if is_injected else message
