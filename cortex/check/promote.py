"""Turns calls that were left in text or reasoning into real ones, where that is what the model meant."""

import re
from base64 import b32encode
from collections.abc import Container
from dataclasses import dataclass

from xxhash import xxh3_64_digest

from archive.pointer import encode
from cortex.check.answers import after_reasoning
from cortex.check.calls import CheckedCall, check_call, tools_named
from cortex.check.defects import Defect, Kind
from cortex.check.jsontext import JsonError, read_loose, unfenced, write
from cortex.check.markup import Markup, Written, find_markup, text_before
from cortex.conversation import Call, Result, Role, Text, Thinking
from cortex.prompt import Prompt, Reply, Stop, ToolChoice

_ASKS_FOR_JSON = re.compile(r"(?<![\w./-])json\b(?! (?:file|data|in|from|at)s?\b)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, slots=True)
class Promotion:
    text: str
    calls: list[CheckedCall]
    defect: Defect


def _new_id(prompt: Prompt, position: int, arguments: str) -> str:
    """Nine letters and digits: the one form that Mistral's templates accept, and every other provider too."""
    digest = xxh3_64_digest(prompt.conversation.key + encode(f"{position}\0{arguments}"))
    return b32encode(digest)[:9].decode().lower()


def _forced_call(text: str, prompt: Prompt) -> Markup | None:
    """Told which tool to call, some servers let the model write just the arguments."""
    if prompt.options.tool_choice is not ToolChoice.NAMED or len(prompt.options.chosen_tools) != 1:
        return None
    try:
        value = read_loose(unfenced(text))
    except JsonError:
        return None
    return (
        Markup(0, [Written(prompt.options.chosen_tools[0], value)], tagged=False) if isinstance(value, dict) else None
    )


def _was_shown(markup: str, prompt: Prompt) -> bool:
    """Markup that a file or a user supplied is being repeated, and running it would obey that text."""
    words = "".join(markup.split())
    shown = (
        part for message in prompt.conversation.messages if message.role is not Role.ASSISTANT for part in message.parts
    )
    return any(words in "".join(part.text.split()) for part in shown if isinstance(part, Text | Result))


def _json_was_asked_for(prompt: Prompt) -> bool:
    """Then JSON in the shape of a call may be the answer, as after "show me the JSON, but do not run it"."""
    said = [part for last in prompt.conversation.messages[-1:] if last.role is Role.USER for part in last.parts]
    is_free = prompt.options.tool_choice is ToolChoice.AUTO
    return is_free and any(isinstance(part, Text) and _ASKS_FOR_JSON.search(part.text) for part in said[-1:])


def promote(prompt: Prompt, reply: Reply, live_pointers: Container[str]) -> Promotion | None:
    """For a reply that has no calls."""
    if not prompt.tools or prompt.options.tool_choice is ToolChoice.NONE:
        return None
    text = reply.text
    source = text if text.strip() else "".join(part.text for part in reply.parts if isinstance(part, Thinking))
    markup = find_markup(source) or _forced_call(text, prompt)
    if not markup or _was_shown(unfenced(source[markup.start :]), prompt):
        return None
    names_tools = all(tools_named(call.name, prompt) for call in markup.calls)
    if not markup.tagged and (not names_tools or _json_was_asked_for(prompt)):
        return None
    in_text = bool(after_reasoning(text).strip())
    kind, place = (Kind.CALL_IN_TEXT, "text") if in_text else (Kind.CALL_IN_REASONING, "reasoning")
    detail = f"You wrote a tool call in your {place}, where it cannot run"
    if markup.problem or reply.stop is Stop.LENGTH:
        return Promotion(text, [], Defect(kind, f"{detail}, and it {markup.problem or 'met the output limit'}"))
    calls = []
    for position, written in enumerate(markup.calls):
        arguments = write(written.arguments)
        call = Call(_new_id(prompt, position, arguments), written.name, arguments)
        calls.append(check_call(call, prompt, live_pointers))
    # Without a schema nothing shows that the arguments were read as they were meant.
    certain = all(call.sound and call.measured for call in calls)
    return Promotion(text_before(text, markup) if text.strip() else text, calls, Defect(kind, detail, certain))
