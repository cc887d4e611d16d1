"""Checks one tool call against the tools that the request offers."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from archive.pointer import pointers_in
from cortex.check.defects import Defect, DefectKind
from cortex.check.jsontext import JsonError, read_loose, read_strict, unfenced, write
from cortex.check.leaks import strip_quote_tokens, swallowed_arguments
from cortex.check.patterns import Unmeasurable
from cortex.check.schema import Schema, usable_schema
from cortex.check.values import about, fit, unreadable, write_integers_plainly
from cortex.check.verdict import excerpt
from cortex.model.conversation import Call, Conversation, Opaque, Role, plain_text
from cortex.model.prompt import Prompt, Tool, ToolChoice
from cortex.model.recall_tool import RECALL_TOOL

_NAME_DEBRIS = re.compile(r"^(?:functions?|tools?|default_api)[.:]|<[|｜].*|:\d+$|\(\)$", re.DOTALL)
# Some servers stream an empty object ahead of the real one, and some leave an end token behind it.
_ARGUMENT_DEBRIS = re.compile(r"\A\{\}(?=\{)|(?<=\})(?:<\|\w{1,30}\|>|\s?</tool_call>)\Z")
_LOADS_TOOLS = re.compile(r"tool_?search|toolset|additional_tools|tool_addition", re.IGNORECASE)
_RECALL_COMMAND = re.compile(r"\bgateway(?:\.exe)?\s+recall\b[^;|&<>]{0,300}")


@dataclass(frozen=True, slots=True)
class CheckedCall:
    call: Call
    """With whatever could be mended."""
    defects: list[Defect]
    measured: bool = False
    """The arguments fit a schema to the letter."""

    @property
    def sound(self) -> bool:
        return all(defect.mended for defect in self.defects)


@lru_cache(maxsize=2048)
def _schema_of(tool: Tool) -> Schema | None:
    return None if tool.schema is None else usable_schema(tool.schema)


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def tools_named(name: str, prompt: Prompt) -> list[Tool]:
    """The tools of exactly this name, or else the only one that has it after clean-up."""
    if exact := [tool for tool in prompt.tools if tool.name == name]:
        return exact
    cleaned = _folded(_NAME_DEBRIS.sub("", name.strip()))
    close = [tool for tool in prompt.tools if cleaned in (_folded(tool.name), _folded(tool.namespace + tool.name))]
    return close if len(close) == 1 else []


def _may_have_other_tools(prompt: Prompt) -> bool:
    if not prompt.tools or prompt.options.held_on_server:
        return True
    parts = (part for message in prompt.conversation.messages for part in message.parts)
    kinds = {part.kind for part in parts if isinstance(part, Opaque)}
    return any(map(_LOADS_TOOLS.search, kinds | {tool.name for tool in prompt.tools}))


def _read_arguments(call: Call) -> tuple[dict[str, Any] | None, list[Defect]]:
    text, defects = call.arguments, []
    try:
        read_strict(text)
    except JsonError as error:
        defects.append(Defect(DefectKind.INVALID_JSON, f"not JSON: {error}", mended=True))
        text = _ARGUMENT_DEBRIS.sub("", unfenced(text)) if text.strip() else "{}"
    try:
        value = read_loose(text)
        if isinstance(value, str):
            value = read_loose(value)
            defects.append(Defect(DefectKind.DOUBLY_ENCODED, "a string that holds JSON", mended=True))
    except JsonError as error:
        return None, [unreadable(error)]
    if not isinstance(value, dict):
        return None, [Defect(DefectKind.SCHEMA, "they must be one JSON object")]
    return value, defects


def _hidden_defects(arguments: dict[str, Any], schema: Schema | None, conversation: Conversation) -> list[Defect]:
    """Those that arguments can have though they fit their schema. What can be mended is mended in place."""
    defects = strip_quote_tokens(arguments, conversation)
    if schema:
        defects += swallowed_arguments(arguments, schema.source) + write_integers_plainly(arguments, schema)
    return defects


def _is_flawless(call: Call, schema: Schema | None, conversation: Conversation) -> bool:
    """The quick way for nearly every call."""
    try:
        value = read_strict(call.arguments)
    except JsonError:
        return False
    if not isinstance(value, dict) or (schema and schema.violations(value)):
        return False
    return not _hidden_defects(value, schema, conversation)


def _check_arguments(call: Call, schema: Schema | None, conversation: Conversation) -> CheckedCall:
    if _is_flawless(call, schema, conversation):
        return CheckedCall(call, [], measured=schema is not None)
    value, defects = _read_arguments(call)
    if value is None:
        return CheckedCall(call, defects)
    is_envelope = value.keys() == {"name", "arguments"} and value["name"] == call.name
    if schema and is_envelope and isinstance(value["arguments"], dict) and schema.violations(value):
        value = value["arguments"]
        defects.append(Defect(DefectKind.WRAPPED, "wrapped in a second call", mended=True))
    defects += _hidden_defects(value, schema, conversation)
    if schema:
        value, misfits = fit(value, schema, tolerant=True)
        defects += misfits
    measured = schema is not None and not schema.violations(value)
    return CheckedCall(replace(call, arguments=write(value)) if defects else call, defects, measured)


def _stray_pointers(call: Call, prompt: Prompt, live_pointers: Container[str]) -> list[str]:
    """Those that only the gateway showed the model, and that are not handed to `gateway recall`."""
    if "rc_" not in call.arguments:
        return []
    used = pointers_in(_RECALL_COMMAND.sub("", plain_text(call)))
    live = [pointer for pointer in used if pointer in live_pointers]
    if not live:
        return []
    inputs = (message for message in prompt.conversation.messages if message.role is not Role.ASSISTANT)
    given = {pointer for message in inputs for part in message.parts for pointer in pointers_in(plain_text(part))}
    return [pointer for pointer in live if pointer not in given]


def _objections(call: Call, prompt: Prompt, live_pointers: Container[str]) -> list[Defect]:
    options, defects = prompt.options, []
    if call.name == RECALL_TOOL.name:
        return []
    if options.tool_choice is ToolChoice.NONE:
        defects.append(Defect(DefectKind.TOOL_CHOICE, "No tool may be called in this reply"))
    elif options.chosen_tools and call.name not in options.chosen_tools:
        defects.append(
            Defect(DefectKind.TOOL_CHOICE, f"Only {', '.join(options.chosen_tools)} may be called in this reply")
        )
    if stray := _stray_pointers(call, prompt, live_pointers):
        detail = f"The call to {call.name} holds {stray[0]}, which only names archived text and means nothing to a tool"
        defects.append(
            Defect(DefectKind.POINTER_IN_CALL, f"{detail}; recall that text and write it out, or leave it out")
        )
    return defects


def _find_tool(call: Call, prompt: Prompt) -> tuple[Tool | None, list[Defect]]:
    """The one tool that a call can mean, and what is wrong with how it names it."""
    named = tools_named(call.name, prompt)
    candidates = [tool for tool in named if tool.namespace == call.namespace]
    if not candidates and _may_have_other_tools(prompt) and call.namespace:
        return None, []
    candidates = candidates or named
    if len(candidates) == 1:
        tool = candidates[0]
        if tool.name == call.name and tool.namespace in ("", call.namespace):
            return tool, []
        return tool, [Defect(DefectKind.UNKNOWN_TOOL, f"{excerpt(call.name)!r} means {tool.full_name}", mended=True)]
    if _may_have_other_tools(prompt) or any(tool.namespace == call.namespace for tool in named):
        return None, []
    offered = excerpt(", ".join(tool.full_name for tool in prompt.tools), 2_000)
    return None, [Defect(DefectKind.UNKNOWN_TOOL, f"There is no tool {excerpt(call.name)!r}; the tools are {offered}")]


def check_call(call: Call, prompt: Prompt, live_pointers: Container[str], cut_short: bool = False) -> CheckedCall:
    """The call with whatever can be mended without changing its meaning, and all its defects.

    `cut_short`: the output limit fell inside or just after this call, so what looks mendable may be incomplete.
    """
    tool, defects = _find_tool(call, prompt)
    if tool and defects:
        call = replace(call, name=tool.name, namespace=tool.namespace)
    checked = CheckedCall(call, [])
    if tool and tool.schema is not None and not call.freeform:
        with suppress(Unmeasurable):
            checked = _check_arguments(call, _schema_of(tool), prompt.conversation)
    defects += about(f"The arguments of {call.name}", checked.defects)
    if cut_short and defects:
        return CheckedCall(
            call, [Defect(DefectKind.CUT_OFF, f"The output limit cut off the call to {excerpt(call.name)}")]
        )
    defects += _objections(checked.call, prompt, live_pointers)
    return CheckedCall(checked.call, defects, checked.measured and not cut_short)
