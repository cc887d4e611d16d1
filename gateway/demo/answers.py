"""A scripted reply, written as each provider would write it. It shares no code with the gateway's own splicing."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from cortex.model.conversation import Call
from cortex.model.prompt import Usage
from gateway.wire.jsonio import Json


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    cut_off: bool = False


@dataclass(frozen=True)
class Answer:
    say: Say
    id: str
    model: str
    usage: Usage
    signature: str
    fields: Json = field(default_factory=dict)
    """More top-level fields, on Messages and Responses."""
    extra_field: str = ""
    """One more field of a Chat message."""
    signs_calls: bool = False


def _pieces(text: str) -> list[str]:
    size = max(5, len(text) // 40)
    return [text[at : at + size] for at in range(0, len(text), size)]


def _call_signature(answer: Answer) -> Json:
    return {"extra_content": {"google": {"thought_signature": answer.signature}}} if answer.signs_calls else {}


def _stop_reason(say: Say, *, cut_off: str, calls: str, done: str) -> str:
    if say.cut_off:
        return cut_off
    return calls if say.calls else done


def _chat_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _chat_body(answer: Answer) -> Json:
    say, usage = answer.say, answer.usage
    message: Json = {"role": "assistant", "content": say.text or None}
    if say.thinking:
        message["reasoning_content"] = say.thinking
    if say.calls:
        message["tool_calls"] = [_chat_call(call.id, call.name, call.arguments) for call in say.calls]
        message["tool_calls"][0] |= _call_signature(answer)
    if answer.extra_field:
        message[answer.extra_field] = "analysis"
    finish = _stop_reason(say, cut_off="length", calls="tool_calls", done="stop")
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
    }
    cached = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    head = {"id": f"chatcmpl-{answer.id}", "object": "chat.completion", "created": 1, "model": answer.model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "choices": [choice], "usage": {**counts, "prompt_tokens_details": cached}}


def _chat_events(answer: Answer, request: Json) -> Iterator[Json]:
    body, say = _chat_body(answer), answer.say
    head = {key: body[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    deltas: list[Json] = [{"role": "assistant"}]
    if answer.extra_field:
        deltas.append({answer.extra_field: "analysis"})
    deltas += [{"reasoning_content": piece} for piece in _pieces(say.thinking)]
    deltas += [{"content": piece} for piece in _pieces(say.text)]
    for index, call in enumerate(say.calls):
        # Some servers split even a tool's name.
        name_start, name_rest = call.name[:6], call.name[6:]
        fragments = [_chat_call(call.id, name_start, arguments="")]
        if index == 0:
            fragments[0] |= _call_signature(answer)
        if name_rest:
            fragments.append({"function": {"name": name_rest}})
        fragments += [{"function": {"arguments": piece}} for piece in _pieces(call.arguments)]
        deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
    yield from ({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": body["choices"][0]["finish_reason"]}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": body["usage"]}


def _messages_body(answer: Answer) -> Json:
    say, usage = answer.say, answer.usage
    content: list[Json] = []
    if say.thinking:
        content.append({"type": "thinking", "thinking": say.thinking, "signature": answer.signature})
    if say.text:
        content.append({"type": "text", "text": say.text})
    content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.value} for call in say.calls]
    counts = {
        "input_tokens": usage.input - (usage.cache_read or 0) - usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    stop = _stop_reason(say, cut_off="max_tokens", calls="tool_use", done="end_turn")
    head = {"id": f"msg_{answer.id}", "type": "message", "role": "assistant", "model": answer.model} | answer.fields
    return {**head, "content": content, "stop_reason": stop, "stop_sequence": None, "usage": counts}


def _messages_events(answer: Answer, request: Json) -> Iterator[Json]:
    body, calls = _messages_body(answer), iter(answer.say.calls)
    opening: Json = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": body | opening}
    yield {"type": "ping"}
    for index, block in enumerate(body["content"]):
        kind = block["type"]
        empty: Json = {"input": {}} if kind == "tool_use" else {key: "" for key in block if key != "type"}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        if kind == "tool_use":
            deltas = [{"type": "input_json_delta", "partial_json": it} for it in _pieces(next(calls).arguments)]
        else:
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": answer.signature})
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": answer.usage.output}}
    yield {"type": "message_stop"}


def _responses_body(answer: Answer) -> Json:
    say, usage = answer.say, answer.usage
    items: list[Json] = []
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        items.append({"type": "reasoning", "summary": summary, "encrypted_content": answer.signature})
    if say.text:
        text = {"type": "output_text", "text": say.text, "annotations": []}
        items.append({"type": "message", "role": "assistant", "content": [text]})
    for call in say.calls:
        kind, key = ("custom_tool_call", "input") if call.freeform else ("function_call", "arguments")
        items.append({"type": kind, "call_id": call.id, "name": call.name, key: call.arguments})
    counts = {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input + usage.output,
    }
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": 1,
        "model": answer.model,
        "status": "incomplete" if say.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
        "output": [item | {"id": f"item_{answer.id}_{at}", "status": "completed"} for at, item in enumerate(items)],
        "usage": counts,
    } | answer.fields


def _responses_steps(body: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": {**body, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        at, kind = {"output_index": index, "item_id": item["id"]}, item["type"]
        key = next(key for key in ("summary", "content", "arguments", "input") if key in item)
        empty: object = "" if isinstance(item[key], str) else []
        yield "output_item.added", {"output_index": index, "item": item | {key: empty, "status": "in_progress"}}
        if kind == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield from (("output_text.delta", at | {"delta": it, "logprobs": []}) for it in _pieces(part["text"]))
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        elif kind != "reasoning":
            yield from ((f"{kind}_{key}.delta", at | {"delta": piece}) for piece in _pieces(item[key]))
            yield f"{kind}_{key}.done", at | {"name": item["name"], key: item[key]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield body["status"], {"response": body}


def _responses_events(answer: Answer, request: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_responses_steps(_responses_body(answer))):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


BODIES: dict[str, Callable[[Answer], Json]] = {
    "chat": _chat_body,
    "messages": _messages_body,
    "responses": _responses_body,
}
_EVENTS = {"chat": _chat_events, "messages": _messages_events, "responses": _responses_events}


def _frame(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def frames(format_name: str, answer: Answer, request: Json) -> list[bytes]:
    written = [_frame(event) for event in _EVENTS[format_name](answer, request)]
    return [*written, b"data: [DONE]\n\n"] if format_name == "chat" else written


def failed_body(format_name: str, answer: Answer, error: Json) -> Json:
    """An error as it comes under HTTP 200."""
    if format_name == "responses":
        return _responses_body(answer) | {"status": "failed", "error": error, "output": [], "usage": None}
    return {"type": "error", "error": error} if format_name == "messages" else {"error": error}


def failed_frames(format_name: str, answer: Answer, error: Json, after: int = 1) -> list[bytes]:
    """A stream that ends in an error after so many of its events."""
    failure = failed_body(format_name, answer, error)
    if format_name == "responses":
        failure = {"type": "response.failed", "sequence_number": after, "response": failure}
    return [*frames(format_name, answer, {})[:after], _frame(failure)]
