"""OpenAI Responses: requests and whole replies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xxhash import xxh3_128_hexdigest

from archive.pointer import encode
from cortex.model.conversation import Call, Opaque, Part, Result, Role, Text, Thinking
from cortex.model.prompt import Amendment, Options, Stop, Tool, Usage
from cortex.model.view import Edited, Note
from gateway.errors import HttpError
from gateway.wire.base import Field, Wire
from gateway.wire.content import (
    amend_blocks,
    blocks_of,
    is_text,
    read_block,
    read_result,
    result_content,
    spread,
    with_text,
)
from gateway.wire.extras import changed_ids, joined_fields, without, without_verdicts
from gateway.wire.jsonio import Json, dumps
from gateway.wire.media import opaque
from gateway.wire.openai_options import read_cache_lifetime, read_output_schema, read_tool_choice
from gateway.wire.responses_stream import (
    ARGUMENT_KEYS,
    KNOWN_FIELDS,
    ResponsesCollector,
    ResponsesSplicer,
    close_open_items,
)
from gateway.wire.shapes import (
    as_object,
    as_objects,
    as_text,
    depth_limited,
    optional_number,
    required,
)
from gateway.wire.usage import openai_usage

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "assistant": Role.ASSISTANT}
_MODELS_ITEMS = ("_call", "_request", "_tools", "item_reference", "program", "reasoning_deadline")
"""How the types of items end that are part of a reply."""


def _type_of(item: Json) -> str:
    return as_text(item.get("type")) or "message"


def _read_reasoning(item: Json) -> Thinking:
    blocks = as_objects(item.get("content") or item.get("summary"))
    text = "\n".join(as_text(block.get("text")) for block in blocks)
    sealed_size = len(as_text(item.get("encrypted_content")))
    if not sealed_size and not item.get("content"):
        sealed_size = 1  # A summary stands for reasoning that the provider keeps to itself.
    return Thinking(text, sealed_size)


def _namespace(name: object) -> str:
    """Plain tools stand in `functions`, which a call need not name."""
    return "" if name == "functions" else as_text(name)


def _read_output(item: Json) -> Part:
    """An item of a reply as one part."""
    kind = _type_of(item)
    if kind in ARGUMENT_KEYS:
        call_id, name = as_text(item.get("call_id")), as_text(item.get("name"))
        arguments, namespace = as_text(item.get(ARGUMENT_KEYS[kind])), _namespace(item.get("namespace"))
        return Call(call_id, name, arguments, freeform=kind == "custom_tool_call", namespace=namespace)
    if kind == "reasoning":
        return _read_reasoning(item)
    if kind == "message" and all(map(is_text, blocks := blocks_of(item.get("content")))):
        return Text("".join(block["text"] for block in blocks))
    if kind == "compaction":
        return replace(opaque(item), hides_earlier=True)
    if kind == "computer_call":
        arguments = dumps(without(item, ("type", "id", "call_id", "status"))).decode()
        return replace(opaque(item), stands_for=Call(as_text(item.get("call_id")), "computer", arguments))
    if kind == "computer_call_output":
        return _read_screenshot(item)
    return opaque(item)


def _read_screenshot(item: Json) -> Opaque:
    """As the result of a function would hold it, which is how a recall gives it back."""
    output = as_object(item.get("output"))
    image = {key: output[key] for key in ("image_url", "file_id", "detail") if output.get(key)}
    if output.get("type") not in ("computer_screenshot", "input_image") or not image:
        return opaque(item)
    others = without(item, ("type", "id", "call_id", "status", "output"))
    texts = [{"type": "input_text", "text": dumps(others).decode()}] if others else []
    result = read_result(item.get("call_id"), [*texts, {"type": "input_image", **image}])
    return replace(opaque(item), tokens=result.attachments[0].tokens, stands_for=result)


def _write_output(item: Json, part: Text | Call) -> Json:
    """A part in the place of an item of a reply, which is empty for a new one."""
    if isinstance(part, Text):
        return _write_message(item, part.text)
    kind = "custom_tool_call" if part.freeform else "function_call"
    call = item or {"type": kind, "id": f"fc_{part.id}", "status": "completed"}
    if part.namespace:
        call = call | {"namespace": part.namespace}
    return call | {"call_id": part.id, "name": part.name, ARGUMENT_KEYS[kind]: part.arguments}


def _write_message(item: Json, text: str) -> Json:
    message_id = f"msg_{xxh3_128_hexdigest(encode(text))}"
    message = item or {"type": "message", "id": message_id, "role": "assistant", "status": "completed"}
    blocks = blocks_of(message.get("content")) or [{"type": "output_text", "text": "", "annotations": []}]
    content = []
    for block, share in zip(blocks, spread(text, [block["text"] for block in blocks]), strict=True):
        if share.startswith(block["text"]):
            content.append(block | {"text": share})
        else:  # Annotations and probabilities point into the old text.
            content.append(without(block, ("logprobs",)) | {"text": share, "annotations": []})
    return message | {"content": content}


class Responses(Wire):
    name = "responses"
    user_text_type = "input_text"
    path = "/responses"
    side_paths = ("/responses/input_tokens", "/responses/compact")
    history_field = "input"
    system_field = "instructions"
    output_limit_field = "max_output_tokens"
    collector = ResponsesCollector
    splicer = ResponsesSplicer

    def read_item(self, item: Json) -> tuple[Role, list[Part]]:
        kind = _type_of(item)
        if kind == "message":
            role = _ROLES.get(required(item, "role", str), Role.USER)
            return role, [read_block(block) for block in blocks_of(item.get("content"))]
        if kind in ("function_call_output", "custom_tool_call_output"):
            return Role.TOOL, [read_result(item.get("call_id"), item.get("output"))]
        if kind in ("additional_tools", "configuration_update"):
            return Role.SYSTEM, [opaque(item)]
        part = _read_output(item)
        if not isinstance(part, Opaque):
            return Role.ASSISTANT, [part]
        if kind.endswith(_MODELS_ITEMS):
            return Role.ASSISTANT, [replace(part, needs_thinking=bool(item.get("id")))]
        return Role.TOOL, [part]  # Only a message can be the user's.

    def blocks_in(self, item: Json) -> list[Json]:
        return [item]

    def read_tools(self, definition: Json) -> Iterator[Tool]:
        if definition.get("type") == "namespace":
            namespace = _namespace(definition.get("name"))
            for inner in as_objects(definition.get("tools")):
                yield from (replace(tool, namespace=namespace) for tool in self.read_tools(inner))
        else:
            yield Tool(as_text(definition.get("name")) or str(definition.get("type")), definition.get("parameters"))

    def read_options(self, field: Field) -> Options:
        choice, chosen = read_tool_choice(field("tool_choice"))
        return Options(
            tool_choice=choice,
            chosen_tools=chosen,
            max_output_tokens=optional_number(field("max_output_tokens")),
            output_schema=read_output_schema(as_object(field("text")).get("format")),
            held_on_server=any(map(field, ("previous_response_id", "conversation", "background"))),
            cache_lifetime=read_cache_lifetime(field),
            background=bool(field("background")),
            continues=as_text(field("previous_response_id")),
            reply_is_stored=field("store") is not False,
        )

    def write_tool(self, tool: Tool) -> Json:
        definition = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return {"type": "function", **definition, "strict": False}

    def write_note(self, note: Note, marker: Json) -> Json:
        kind = "output_text" if note.role is Role.ASSISTANT else "input_text"
        return {"type": "message", "role": note.role, "content": [{"type": kind, "text": note.text} | marker]}

    def write_result(self, result: Result, marker: Json | None = None) -> Json:
        return {
            "type": "function_call_output",
            "call_id": result.call_id,
            "output": result_content(result, "input_text"),
        }

    def edit_item(self, item: Json, edit: Edited) -> Json | None:
        for position, text in edit.texts.items():
            part = edit.message.parts[position]
            if isinstance(part, Result):
                item["output"] = with_text(item.get("output"), text)
            elif isinstance(part, Call):
                item[ARGUMENT_KEYS[item["type"]]] = text
            elif isinstance(item["content"], str):
                item["content"] = text
            else:
                item["content"][position]["text"] = text
        if not edit.drop_thinking:
            return item
        if item.get("type") == "reasoning":
            return None
        if any(isinstance(part, Opaque) for part in edit.message.parts) and _type_of(item) != "message":
            return item
        # An item that is sent with its id is refused without the reasoning that came before it.
        return without(item, ("id",))

    def history(self, body: Json) -> list[Json]:
        return list(as_objects(required(body, "output", list)))

    def read_stop(self, body: Json) -> Stop:
        if body.get("status") in ("completed", None):
            return Stop.FINISHED
        reason = as_object(body.get("incomplete_details")).get("reason")
        return Stop.LENGTH if reason == "max_output_tokens" else Stop.OTHER

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage(usage, "input_tokens", "output_tokens")

    @depth_limited
    def amend(self, body: Json, amendment: Amendment) -> Json:
        output = amend_blocks(body["output"], amendment, _read_output, _write_output)
        stale_ids = changed_ids(ResponsesSplicer.calls_in(body["output"]), ResponsesSplicer.calls_in(output))
        return without_verdicts(body, stale_ids, KNOWN_FIELDS) | {"output": output}

    def join_two(self, earlier: Json, later: Json) -> Json:
        joined = joined_fields(earlier, later, only_later=KNOWN_FIELDS)
        return joined | {"id": earlier.get("id"), "output": earlier["output"] + later["output"]}

    def closing_events(self, sent: Sequence[Json]) -> list[Json]:
        return close_open_items(sent)

    def error_event(self, refusal: HttpError) -> Json:
        # The flat fields are the documented event; the nested error is what makes the SDKs raise.
        error = self.error_body(refusal)["error"]
        return {"type": "error", "code": error["code"], "message": error["message"], "param": None, "error": error}

    def without_calls(self, error_event: Json) -> Json:
        failed = as_object(error_event.get("response"))
        return error_event | {"response": failed | {"output": []}} if failed else error_event

    def question(self, model: str, text: str) -> Json:
        return super().question(model, text) | {"store": False}
