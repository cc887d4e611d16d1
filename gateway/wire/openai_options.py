"""Options that OpenAI's two formats share. Chat nests what Responses writes flat."""

from typing import Any

from cortex.model.prompt import ToolChoice
from gateway.wire.base import Field
from gateway.wire.jsonio import Json
from gateway.wire.shapes import as_list, as_object, as_text


def read_tool_choice(choice: Any) -> tuple[ToolChoice, tuple[str, ...]]:
    """The choice, and the only tools that it allows, where it names any."""
    if choice in ("none", "required"):
        return ToolChoice(choice), ()
    if not isinstance(choice, dict):
        return ToolChoice.AUTO, ()
    kind = as_text(choice.get("type"))
    inner = as_object(choice.get(kind)) or choice
    if kind == "allowed_tools":
        names = tuple(name for tool in as_list(inner.get("tools")) for name in read_tool_choice(tool)[1])
        return read_tool_choice(inner.get("mode"))[0], names
    if "name" in inner:
        return ToolChoice.NAMED, (as_text(inner["name"]),)
    return ToolChoice.NAMED, ()


def read_output_schema(output_format: Any) -> Json | None:
    """The schema that the reply must follow: empty for any JSON object, and None for free text."""
    fields = as_object(output_format)
    if fields.get("type") not in ("json_object", "json_schema"):
        return None
    schema = (as_object(fields.get("json_schema")) or fields).get("schema")
    return schema if isinstance(schema, dict) else {}


def read_cache_lifetime(field: Field) -> str:
    return str(as_object(field("prompt_cache_options")).get("ttl") or field("prompt_cache_retention") or "")
