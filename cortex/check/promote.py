"""Decides what becomes of a call that a model left in its text or reasoning.

It is promoted to a real call only if the reply is nothing but a chat template's own markup, and the whole request can
be read and holds that call nowhere. A call that the request holds stays text. In any other case the model is asked.
No rule depends on the wording around the call.
"""

from collections.abc import Container
from dataclasses import dataclass

from cortex.check.answers import after_reasoning
from cortex.check.call_ids import with_own_ids
from cortex.check.calls import CheckedCall, check_call, tools_named
from cortex.check.defects import Defect, DefectKind
from cortex.check.dialects import WrittenCall
from cortex.check.echoes import stands_in_request
from cortex.check.jsontext import JsonError, read_loose, unfenced, write
from cortex.check.markup import Markup, find_markup, follows_prose, text_before
from cortex.model.conversation import Call, Opaque, Result, Role, Thinking
from cortex.model.prompt import Prompt, Reply, Stop, ToolChoice


@dataclass(frozen=True, slots=True)
class Promotion:
    text: str
    """What stays of the reply's text."""
    calls: list[CheckedCall]
    defect: Defect


@dataclass(frozen=True, slots=True)
class Doubt:
    """Calls that the model may have meant to make, or only to show."""

    text: str
    valid_calls: tuple[Call, ...]


def _forced_call(text: str, prompt: Prompt) -> Markup | None:
    """Told which tool to call, some servers let the model write just the arguments."""
    if prompt.options.tool_choice is not ToolChoice.NAMED or len(prompt.options.chosen_tools) != 1:
        return None
    try:
        value = read_loose(unfenced(text))
    except JsonError:
        return None
    if not isinstance(value, dict):
        return None
    return Markup(0, [WrittenCall(prompt.options.chosen_tools[0], value)], tagged=False)


def _has_unread_content(prompt: Prompt) -> bool:
    """An image, a document or a history on the server could hold the call."""
    if prompt.options.held_on_server:
        return True
    messages = (message for message in prompt.conversation.messages if message.role is not Role.SYSTEM)
    parts = (part for message in messages for part in message.parts)
    return any(isinstance(part, Opaque) or (isinstance(part, Result) and part.attachments) for part in parts)


def _is_unmistakable(markup: Markup, text: str, prompt: Prompt) -> bool:
    if prompt.options.tool_choice is not ToolChoice.AUTO:
        return True  # The request demands a call, so nothing is merely shown.
    return markup.tagged and not follows_prose(text, markup) and not _has_unread_content(prompt)


def _checked_calls(markup: Markup, prompt: Prompt, live_pointers: Container[str]) -> list[CheckedCall]:
    calls = [Call(written.id, written.name, write(written.arguments)) for written in markup.calls]
    return with_own_ids([check_call(call, prompt, live_pointers) for call in calls], prompt.conversation)


def _source(reply: Reply) -> str:
    """A reply's text or, if it says nothing, its reasoning."""
    if reply.text.strip():
        return reply.text
    return "".join(part.text for part in reply.parts if isinstance(part, Thinking))


def holds_markup(reply: Reply) -> bool:
    """Then checking it searches the whole request."""
    return not reply.calls and find_markup(_source(reply)) is not None


def promote(prompt: Prompt, reply: Reply, live_pointers: Container[str]) -> Promotion | Doubt | None:
    """For a reply that has no calls. None means that its text is only text."""
    if not prompt.tools or prompt.options.tool_choice is ToolChoice.NONE:
        return None
    text = reply.text
    markup = find_markup(_source(reply)) or _forced_call(text, prompt)
    if not markup:
        return None
    if not markup.tagged and not all(tools_named(written.name, prompt) for written in markup.calls):
        return None
    calls = _checked_calls(markup, prompt, live_pointers)
    markup_text = _source(reply)[markup.start :] if markup.tagged else ""
    for checked, written in zip(calls, markup.calls, strict=True):
        if stands_in_request(checked.call, written.name, markup_text, prompt):
            return None
    problem = markup.problem or ("met the output limit" if reply.stop is Stop.LENGTH else None)
    words = text_before(text, markup) if text.strip() else text
    if not _is_unmistakable(markup, text, prompt):
        return Doubt(words, () if problem else tuple(checked.call for checked in calls if checked.sound))
    in_text = bool(after_reasoning(text).strip())
    kind, place = (DefectKind.CALL_IN_TEXT, "text") if in_text else (DefectKind.CALL_IN_REASONING, "reasoning")
    detail = f"You wrote a tool call in your {place}, where it cannot run"
    if problem:
        return Promotion(words, [], Defect(kind, f"{detail}, and it {problem}"))
    # Without a schema nothing shows that the arguments were read as they were meant.
    certain = all(checked.sound and checked.measured for checked in calls)
    return Promotion(words, calls, Defect(kind, detail, certain))
