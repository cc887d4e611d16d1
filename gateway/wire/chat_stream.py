"""Streams of Chat Completions: reading one into a body, and splicing several into one."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from gateway.wire import sse
from gateway.wire.base import Collector, Kind, Splicer
from gateway.wire.chat_message import (
    KNOWN_CHOICE_FIELDS,
    KNOWN_FIELDS,
    KNOWN_MESSAGE_FIELDS,
    STREAMED_TEXT,
    first_choice,
    read_call,
    separator,
)
from gateway.wire.content import blocks_of
from gateway.wire.extras import changed_ids, event_without_verdicts, joined_fields, without, without_verdicts
from gateway.wire.jsonio import Json
from gateway.wire.pieces import OwedText, append_text, settled
from gateway.wire.shapes import as_object, as_objects, as_text, depth_limited, optional_number

_PADDING_FIELD = "obfuscation"
"""OpenAI's random filler, which hides the length of a chunk."""


def _merge(target: Json, delta: Json) -> None:
    """Add a delta to what has come before it."""
    for key, value in delta.items():
        earlier = target.get(key)
        if key == "content" and value is not None and list in (type(value), type(earlier)):
            # Mistral streams reasoning as blocks and then text as strings, in the one field.
            if type(earlier) is not list:
                target[key] = blocks_of(settled(earlier) or None)
            target[key] += blocks_of(value or None)
        elif key in STREAMED_TEXT and isinstance(value, str):
            append_text(target, key, value)
        elif key == "name" and isinstance(value, str) and isinstance(earlier, str) and value != earlier:
            target[key] = earlier + value  # A name is split across chunks, or repeated in each.
        elif isinstance(value, dict):
            if type(earlier) is not dict:
                target[key] = {}
            _merge(target[key], value)
        elif isinstance(value, list):
            if type(earlier) is not list:
                target[key] = []
            _extend(target[key], value)
        elif value or (value is not None and key not in target):
            target[key] = value


def _extend(entries: list[Any], additions: list[Any]) -> None:
    for entry in additions:
        if entries and _continues(entries[-1], entry):
            _merge(entries[-1], entry)
        else:
            entries.append(settled(entry))


def _continues(last: Any, entry: Any) -> bool:
    """OpenRouter streams one reasoning detail as many entries with one index."""
    if not isinstance(last, dict) or not isinstance(entry, dict) or "index" not in last or "data" in entry:
        return False
    return last["index"] == entry.get("index") and last.get("type") == entry.get("type")


def _starts_another(call: Json, fragment: Json) -> bool:
    """Some servers give every call index 0, or none, so the fragment itself must show that a new call begins."""
    function, new_id = as_object(fragment.get("function")), fragment.get("id")
    if not function.get("name"):
        return False
    if new_id and new_id != call.get("id", new_id):
        return True
    # Whole calls may come with one id, or none. A server that only repeats the name adds nothing to finished JSON.
    has_other_name = function["name"] != as_object(call.get("function")).get("name")
    opens_arguments = str(function.get("arguments")).startswith("{")
    return (has_other_name or opens_arguments) and isinstance(read_call(settled(call)).value, dict)


class ChatCollector(Collector):
    def __init__(self) -> None:
        self._head: Json = {}
        self._last_choice: Json = {"index": 0, "finish_reason": None}
        self._message: Json = {"role": "assistant"}
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}

    def read(self, event: Json) -> Kind:
        if not event.get("choices"):
            return self._read_without_choices(event)
        choice = as_objects(event["choices"])[0]
        if not self._head.get("id") or event.get("usage"):
            self._head |= event
        if choice.get("index"):
            return Kind.FLOW
        kind = self._read_delta(as_object(choice.get("delta")))
        if not choice.get("finish_reason"):
            return kind
        self._head = event | self._head
        self._last_choice |= without(choice, ("delta", "logprobs"))
        self.finished, self.error = True, event if event.get("error") else None
        return Kind.END

    def _read_without_choices(self, event: Json) -> Kind:
        if event is sse.DONE:
            self.closed = self.finished = True
        elif event.get("error"):
            self.error, self.closed = event, True
        elif event.get("usage"):
            self._head |= event
        else:
            return Kind.UNKNOWN
        return Kind.END

    def _read_delta(self, delta: Json) -> Kind:
        text = delta.get("content")
        if not text or not isinstance(text, str):
            return self._read_mixed_delta(delta, Kind.FLOW)
        self.text = text
        if len(delta) > 1 or type(self._message.get("content")) is list:
            return self._read_mixed_delta(delta, Kind.TEXT)
        append_text(self._message, "content", text)
        return Kind.TEXT

    @depth_limited
    def _read_mixed_delta(self, delta: Json, kind_without_calls: Kind) -> Kind:
        fragments = as_objects(delta.get("tool_calls"))
        _merge(self._message, without(delta, ("tool_calls",)))
        for fragment in fragments:
            self._read_fragment(fragment)
        return Kind.CALL if fragments else kind_without_calls

    def _read_fragment(self, fragment: Json) -> None:
        index = optional_number(fragment.get("index"))
        call = self._calls[-1] if index is None and self._calls else self._by_index.get(index)
        if call is None or _starts_another(call, fragment):
            call = {"type": "function"}
            self._calls.append(call)
        self._by_index[index] = call
        _merge(call, without(fragment, ("index", "id") if "id" in call else ("index",)))

    @depth_limited
    def body(self) -> Json:
        message = {"content": None} | settled(self._message)
        if self._calls:
            message["tool_calls"] = settled(self._calls)
        return self._head | {"object": "chat.completion", "choices": [self._last_choice | {"message": message}]}


def _head_of(body: Json) -> Json:
    return {key: body[key] for key in ("id", "created", "model") if key in body} | {"object": "chat.completion.chunk"}


def _message_of(events: Sequence[Json]) -> Json:
    collector = ChatCollector()
    for event in events:
        collector.read(event)
    return as_object(first_choice(collector.body())["message"])


def _extras_of(chunk: Json) -> tuple[Json, Json]:
    """The unknown fields of a chunk or body, and those of its choice."""
    choice = first_choice(chunk) if chunk.get("choices") else {}
    return without(chunk, (*KNOWN_FIELDS, _PADDING_FIELD)), without(choice, KNOWN_CHOICE_FIELDS)


class ChatSplicer(Splicer):
    """Replays the held chunks without their calls, which then follow whole. A round's last chunks wait for the end."""

    def __init__(self) -> None:
        self._head: Json = {}
        self._earlier_text = ""
        self._on_finish_chunk: Json = {}
        self._on_finish_choice: Json = {}
        self._on_usage_chunk: Json = {}

    def _chunk(self, delta: Json) -> Json:
        return self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}

    def renumber(self, event: Json) -> Json | None:
        return self._outgoing(event) if event.get("choices") else event

    def _outgoing(self, chunk: Json) -> Json:
        choice = first_choice(chunk)
        # SDKs concatenate repeated strings, so the role is given once.
        delta = without(as_object(choice.get("delta")), ("role",))
        if (text := delta.get("content")) and isinstance(text, str):
            delta["content"] = separator(self._earlier_text, text) + text
            self._earlier_text = ""
        return chunk | self._head | {"choices": [choice | {"delta": delta}]}

    @depth_limited
    def complete(self, body: Json, sent: Sequence[Json], held: Sequence[Json]) -> list[Json]:
        message, original = first_choice(body)["message"], _message_of([*sent, *held])
        calls = as_objects(message.get("tool_calls"))
        stale_ids = changed_ids(original.get("tool_calls", []), calls)
        completing = []
        if not self._head:
            self._head = _head_of(body)
            if not any(event.get("choices") for event in sent):
                completing.append(self._chunk({"role": "assistant"}))
        if not sent and not held:
            self._keep_finish(body)
        replayed = list(self._replay(held, _ContentFilter(original, message, _message_of(sent)), stale_ids))
        deltas = list(_missing_deltas(message, _message_of([*sent, *replayed])))
        deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
        for event in [*replayed, *map(self._chunk, deltas)]:
            completing.append(self.renumber(event) or event)
        if isinstance(message.get("content"), str):
            self._earlier_text = message["content"] or self._earlier_text
        return completing

    def _replay(self, held: Sequence[Json], content: "_ContentFilter", stale_ids: Collection[str]) -> Iterator[Json]:
        given_extras: tuple[Json, Json] = {}, {}
        for event in held:
            if event.get("choices"):
                chunk = self._without_calls(event, content, stale_ids)
                delta = first_choice(chunk)["delta"]
                # Most servers repeat the same few fields on every chunk.
                if any(value not in (None, "") for value in delta.values()) or _extras_of(chunk) != given_extras:
                    given_extras = _extras_of(chunk)
                    yield chunk
            elif event.get("usage"):
                extras = without_verdicts(_extras_of(event)[0], stale_ids)
                self._on_usage_chunk = joined_fields(self._on_usage_chunk, extras)
            elif event is not sse.DONE and (kept := event_without_verdicts(event, stale_ids)):
                yield kept

    def _without_calls(self, chunk: Json, content: "_ContentFilter", stale_ids: Collection[str]) -> Json:
        """A held chunk less its calls, its withdrawn text and what is kept for the end."""
        choice = without_verdicts(first_choice(chunk), stale_ids, KNOWN_CHOICE_FIELDS)
        chunk = without_verdicts(chunk, stale_ids, KNOWN_FIELDS) | {"choices": [choice]}
        delta = without(as_object(choice.get("delta")), ("role", "tool_calls"))
        delta = without_verdicts(delta, stale_ids, KNOWN_MESSAGE_FIELDS)
        if choice.get("finish_reason"):
            self._keep_finish(chunk)
            chunk, choice = self._head, {"index": 0, "logprobs": choice.get("logprobs"), "finish_reason": None}
        if delta.get("content") and not content.admits(delta["content"]):
            delta, choice = without(delta, ("content",)), without(choice, ("logprobs",))
        return without(chunk, ("usage",)) | {"choices": [choice | {"delta": delta}]}

    def _keep_finish(self, chunk: Json) -> None:
        on_chunk, on_choice = _extras_of(chunk)
        self._on_finish_chunk = joined_fields(self._on_finish_chunk, on_chunk)
        self._on_finish_choice = joined_fields(self._on_finish_choice, on_choice)

    @depth_limited
    def end(self, body: Json) -> bytes:
        reason = as_text(first_choice(body).get("finish_reason")) or "stop"
        choice = self._on_finish_choice | {"index": 0, "delta": {}, "finish_reason": reason}
        chunks = [self._head | self._on_finish_chunk | {"choices": [choice]}]
        if body.get("usage") or self._on_usage_chunk:
            chunks.append(self._head | self._on_usage_chunk | {"choices": [], "usage": body.get("usage")})
        return b"".join(map(sse.frame, chunks)) + b"data: [DONE]\n\n"

    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        head = self._head or next((_head_of(event) for event in sent if event.get("choices")), {})
        return self._chunk({}) | head if head else None


class _ContentFilter:
    """Which pieces of held content still belong to a message whose text may have been changed."""

    def __init__(self, original: Json, amended: Json, sent: Json) -> None:
        content = amended.get("content")
        self._is_unchanged = content == original["content"]
        self._owed = OwedText(content if isinstance(content, str) else "")
        if isinstance(sent["content"], str):
            self._owed.note_given(sent["content"])

    def admits(self, piece: object) -> bool:
        if self._is_unchanged:
            return True
        if not isinstance(piece, str) or not self._owed.goes_on_with(piece):
            return False
        self._owed.note_given(piece)
        return True


def _missing_deltas(message: Json, given: Json) -> Iterator[Json]:
    """What the client lacks of a message, but for its calls. Reasoning comes before the content."""
    for key, value in without(message, ("role", "content", "tool_calls")).items():
        if key not in given and value not in (None, "", []):
            yield {key: value}
    content = message.get("content")
    if isinstance(content, str | list) and (rest := content[len(given["content"] or "") :]):
        yield {"content": rest}
