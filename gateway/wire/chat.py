"""OpenAI Chat Completions, with the dialects of the servers that imitate it."""

from collections.abc import Iterator, Sequence
from typing import Any

from cortex.model.conversation import Call, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Stop, Tool, ToolChoice, Usage
from cortex.model.view import Edited, Note
from gateway.wire import sse
from gateway.wire.base import (
    Collector,
    Field,
    Kind,
    Splicer,
    Wire,
    append_text,
    blocks_of,
    opaque,
    read_block,
    read_result,
    settled,
    with_text,
)
from gateway.wire.jsonio import Json, dumps

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "assistant": Role.ASSISTANT}
_STOPS = {"length": Stop.LENGTH, "content_filter": Stop.OTHER, "error": Stop.OTHER}
_STREAMED_TEXT = frozenset({"content", "refusal", "arguments", "input", "text", "summary", *_REASONING_FIELDS})


def _read_call(entry: Json) -> Call:
    if custom := entry.get("custom"):
        return Call(entry.get("id") or "", custom.get("name") or "", custom.get("input") or "", freeform=True)
    function = entry.get("function") or {}
    arguments = function.get("arguments") or ""
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return Call(entry.get("id") or "", function.get("name") or "", text)


def _write_call(entry: Json, call: Call) -> Json:
    kind, key = ("custom", "input") if call.freeform else ("function", "arguments")
    return entry | {
        "id": call.id,
        "type": kind,
        kind: (entry.get(kind) or {}) | {"name": call.name, key: call.arguments},
    }


def _merge(target: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key == "content" and value is not None and list in (type(value), type(target.get(key))):
            # Mistral streams reasoning as blocks and then text as strings, in the one field.
            earlier = target[key] if type(target.get(key)) is list else blocks_of(settled(target.get(key)) or None)
            earlier += blocks_of(value or None)
            target[key] = earlier
        elif key in _STREAMED_TEXT and isinstance(value, str):
            append_text(target, key, value)
        elif key == "name" and value and value != target.get(key):  # Split across chunks, or repeated in each.
            target[key] = (target.get(key) or "") + value
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        elif isinstance(value, list):
            _extend(target.setdefault(key, []), value)
        elif value or (value is not None and key not in target):
            target[key] = value


def _extend(entries: list[Any], additions: list[Any]) -> None:
    """OpenRouter streams one reasoning detail as many entries with one index."""
    for entry in additions:
        last = entries[-1] if entries and isinstance(entries[-1], dict) and isinstance(entry, dict) else {}
        if (
            "index" in last
            and "data" not in entry
            and all(last.get(key) == entry.get(key) for key in ("index", "type"))
        ):
            _merge(last, entry)
        else:
            entries.append(dict(entry) if isinstance(entry, dict) else entry)


def _starts_another(call: Json, new_id: str | None, function: Json) -> bool:
    if not function.get("name"):
        return False
    if new_id and new_id != call.get("id", new_id):
        return True
    earlier = call.get("function", {})
    # Whole calls may come with one id, or none. A server that only repeats the name adds nothing to finished JSON.
    is_new = function["name"] != earlier.get("name") or str(function.get("arguments")).startswith("{")
    return is_new and isinstance(_read_call(settled(call)).value, dict)


class ChatCollector(Collector):
    def __init__(self) -> None:
        self._head: Json = {}
        self._message: Json = {"role": "assistant"}
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}
        self._finish: str | None = None

    def read(self, event: Json) -> Kind:
        choices = event.get("choices")
        if not choices:
            return self._read_bare(event)
        if not self._head.get("id") or event.get("usage"):
            self._head |= event
        choice = choices[0]
        if choice.get("index"):
            return Kind.FLOW
        delta, kind = choice.get("delta") or {}, Kind.FLOW
        if (text := delta.get("content")) and isinstance(text, str):
            self.text, kind = text, Kind.TEXT
        if len(delta) == 1 and kind is Kind.TEXT and type(self._message.get("content")) is not list:
            append_text(self._message, "content", self.text)
        else:
            _merge(self._message, {key: value for key, value in delta.items() if key != "tool_calls"})
            for fragment in delta.get("tool_calls") or ():
                self._read_fragment(fragment)
                kind = Kind.CALL
        if finish := choice.get("finish_reason"):
            self._finish, self.finished, self.error = finish, True, event.get("error")
            return Kind.END
        return kind

    def _read_bare(self, event: Json) -> Kind:
        if event is sse.DONE:
            self.closed = self.finished = True
        elif "error" in event:
            self.error, self.closed = event, True
        elif event.get("usage"):
            self._head |= event
        else:
            return Kind.UNKNOWN
        return Kind.END

    def _read_fragment(self, fragment: Json) -> None:
        # Some servers give every call index 0, or none, so a new id also starts a new call.
        index, new_id = fragment.get("index"), fragment.get("id")
        call = self._by_index.get(index) if index is not None or not self._calls else self._calls[-1]
        if call is None or _starts_another(call, new_id, fragment.get("function") or {}):
            self._calls.append(call := {"type": "function"})
        self._by_index[index] = call
        _merge(call, {key: value for key, value in fragment.items() if key != "index" and not (key == "id" in call)})

    def body(self) -> Json:
        message = settled(self._message | ({"tool_calls": self._calls} if self._calls else {}))
        choice = {"index": 0, "message": {"content": None} | message, "finish_reason": self._finish}
        return self._head | {"object": "chat.completion", "choices": [choice]}


def _separator(before: str, after: str) -> str:
    return "\n\n" if before and after and not before[-1].isspace() and not after[0].isspace() else ""


class ChatSplicer(Splicer):
    def __init__(self) -> None:
        self._head: Json = {}
        self._earlier_text = ""

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        return self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def _continuing(self, text: str) -> str:
        separator, self._earlier_text = _separator(self._earlier_text, text), ""
        return separator + text

    def renumber(self, event: Json) -> Json | None:
        if not event.get("choices"):
            return event
        choice = event["choices"][0]
        # SDKs concatenate repeated strings, so the role is given once.
        delta = {key: value for key, value in (choice.get("delta") or {}).items() if key != "role"}
        if delta.get("content") and isinstance(delta["content"], str):
            delta["content"] = self._continuing(delta["content"])
        return event | self._head | {"choices": [choice | {"delta": delta}]}

    def complete(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        so_far = ChatCollector()
        for event in sent:
            so_far.read(event)
        had, message = so_far.body()["choices"][0]["message"], body["choices"][0]["message"]
        if not self._head:
            self._head = _head_of(body)
            if not any(event.get("choices") for event in sent):
                yield self._chunk({"role": "assistant"})
        for key in sorted(message.keys() - {"role", "tool_calls"}, key=lambda key: (key == "content", key)):
            value, old = message[key], had.get(key)
            rest = value[len(old) :] if old and isinstance(value, str | list) else None if value == old else value
            if rest:
                yield self._chunk({key: self._continuing(rest) if key == "content" and isinstance(rest, str) else rest})
        for index, call in enumerate(message.get("tool_calls") or ()):
            yield self._chunk({"tool_calls": [{"index": index} | call]})
        if isinstance(message.get("content"), str):
            self._earlier_text = message["content"] or self._earlier_text

    def end(self, body: Json) -> bytes:
        events = [self._chunk({}, body["choices"][0].get("finish_reason") or "stop")]
        if body.get("usage"):
            events.append(body | self._head | {"choices": []})
        return b"".join(map(sse.frame, events)) + b"data: [DONE]\n\n"

    def heartbeat(self, sent: Sequence[Json]) -> Json | None:
        head = self._head or next((_head_of(event) for event in sent if event.get("choices")), {})
        return self._chunk({}) | head if head else None


def _head_of(body: Json) -> Json:
    return {key: body[key] for key in ("id", "created", "model") if key in body} | {"object": "chat.completion.chunk"}


class Chat(Wire):
    name = "chat"
    path = "/chat/completions"
    collector = ChatCollector
    splicer = ChatSplicer

    def read_item(self, item: Json) -> tuple[Role, list[Part]]:
        if item["role"] == "tool":
            return Role.TOOL, [read_result(item.get("tool_call_id"), item.get("content"), bool(item.get("is_error")))]
        if item["role"] == "function":
            return Role.TOOL, [opaque(item)]
        role = _ROLES.get(item["role"], Role.USER)
        parts: list[Part] = [read_block(block) for block in blocks_of(item.get("content") or None)]
        if role is not Role.ASSISTANT:
            return role, parts
        parts += [
            opaque({"type": key, key: item[key]}) for key in ("function_call", "audio", "refusal") if item.get(key)
        ]
        reasoning = next((item[key] for key in _REASONING_FIELDS if isinstance(item.get(key), str) and item[key]), "")
        details = [detail for detail in item.get("reasoning_details") or () if isinstance(detail, dict)]
        sealed_size = sum(len(detail.get("data") or detail.get("signature") or "") for detail in details)
        if reasoning or details:
            parts.insert(0, Thinking(reasoning or "".join(detail.get("text") or "" for detail in details), sealed_size))
        return role, [*parts, *map(_read_call, item.get("tool_calls") or ())]

    def read_tools(self, definition: Json) -> Iterator[Tool]:
        inner = definition.get("function") or definition.get("custom") or {}
        yield Tool(inner.get("name") or str(definition.get("type")), inner.get("parameters"))

    def read_options(self, field: Field) -> Options:
        choice, chosen = read_tool_choice(field("tool_choice"))
        return Options(
            tool_choice=choice,
            chosen_tools=chosen,
            max_output_tokens=field("max_completion_tokens") or field("max_tokens"),
            output_schema=read_output_format(field("response_format")),
            cache_lifetime=read_cache_lifetime(field),
            several_replies=(field("n") or 1) > 1,
        )

    def write_tool(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return {"type": "function", "function": function}

    def write_note(self, note: Note, marker: Json) -> Json:
        return {"role": note.role, "content": [{"type": "text", "text": note.text} | marker] if marker else note.text}

    def with_reasoning(self, item: Json, field: str) -> Json:
        return item | {field: " "} if field in _REASONING_FIELDS else item  # Kimi refuses an empty one.

    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        return {"role": "tool", "tool_call_id": result.call_id, "content": result.text}

    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        parts = edit.message.parts
        first_call = len(parts) - len(item.get("tool_calls") or ())
        first_block = int(bool(parts) and isinstance(parts[0], Thinking))
        for position, text in edit.texts.items():
            if isinstance(part := parts[position], Call):
                entry = item["tool_calls"][position - first_call]
                entry.update(_write_call(entry, Call(part.id, part.name, text, part.freeform)))
            elif isinstance(part, Text) and isinstance(item["content"], list):
                item["content"][position - first_block]["text"] = text
            else:
                item["content"] = with_text(item["content"], text)
        if edit.drop_thinking:
            item.pop("reasoning_details", None)
            # Some providers refuse a call whose reasoning field is missing, and accept an empty one.
            item.update({key: "" for key in _REASONING_FIELDS if item.get(key)})
        return item

    def history(self, body: Json) -> list[Json]:
        message = body["choices"][0]["message"]
        kept = {key: value for key, value in message.items() if value not in (None, []) and key != "annotations"}
        return [{"role": "assistant", "content": None if message.get("tool_calls") else ""} | kept]

    def read_stop(self, body: Json) -> Stop:
        return _STOPS.get(body["choices"][0].get("finish_reason"), Stop.FINISHED)

    def read_usage(self, usage: Json) -> Usage:
        details = usage.get("prompt_tokens_details") or {}
        return Usage(
            input=usage.get("prompt_tokens") or 0,
            cache_read=details.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
            cache_write=details.get("cache_write_tokens") or 0,
            output=usage.get("completion_tokens") or 0,
        )

    def amend(self, body: Json, amendment: Amendment) -> Json:
        choice = body["choices"][0]
        message, finish = dict(choice["message"]), choice.get("finish_reason")
        entries = message.pop("tool_calls", None) or []
        padded: list[Json] = [*entries, *[{}] * (len(amendment.calls) - len(entries))]
        calls = [_write_call(entry, call) for entry, call in zip(padded, amendment.calls, strict=True) if call]
        if amendment.text != self.read_reply(body).text:
            message["content"] = with_text(message.get("content"), amendment.text) or None
        if calls:
            message["tool_calls"] = calls
        if finish in ("stop", "tool_calls"):
            finish = "tool_calls" if calls else "stop"
        return body | {"choices": [choice | {"message": message, "finish_reason": finish}]}

    def join(self, bodies: Sequence[Json]) -> Json:
        *earlier, last = bodies
        choice = last["choices"][0]
        message = dict(choice["message"])
        for body in reversed(earlier):
            for key, before in body["choices"][0]["message"].items():
                after = message.get(key)
                if key in _STREAMED_TEXT and before and isinstance(before, str) and isinstance(after or "", str):
                    message[key] = (
                        before + (_separator(before, after or "") if key == "content" else "") + (after or "")
                    )
        return last | {"choices": [choice | {"message": message}]}


def read_tool_choice(choice: Any) -> tuple[ToolChoice, tuple[str, ...]]:
    """For both of OpenAI's formats: Chat nests what Responses writes flat."""
    if not isinstance(choice, dict):
        return ToolChoice(choice) if choice in ("none", "required") else ToolChoice.AUTO, ()
    inner = choice.get(str(choice.get("type"))) or choice
    if choice.get("type") != "allowed_tools":
        return ToolChoice.NAMED, (inner["name"],) if "name" in inner else ()
    names = tuple(name for tool in inner.get("tools") or () for name in read_tool_choice(tool)[1])
    return read_tool_choice(inner.get("mode"))[0], names


def read_output_format(output_format: Json | None) -> Json | None:
    if not output_format or output_format.get("type") not in ("json_object", "json_schema"):
        return None
    schema = (output_format.get("json_schema") or output_format).get("schema")
    return schema if isinstance(schema, dict) else {}


def read_cache_lifetime(field: Field) -> str:
    return str((field("prompt_cache_options") or {}).get("ttl") or field("prompt_cache_retention") or "")
