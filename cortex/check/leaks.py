"""A template's own tokens that a server's parser left inside the arguments of a call. No schema notices them."""

import re
from typing import Any

from cortex.check.defects import Defect, DefectKind
from cortex.check.dialects import DSML, GEMMA_QUOTE
from cortex.check.values import scalars_in
from cortex.model.conversation import Conversation, Role, plain_text

_ARGUMENT_OPENER = re.compile(rf'<(?:(?:{DSML})?parameter(?:=| name=")|arg_key>)(?P<key>[\w.-]{{1,128}})')
_CALL_OPENER = re.compile(rf"<function=|<(?:{DSML})?invoke name=|<tool_call>")


def _was_given(token: str, conversation: Conversation) -> bool:
    """Then the work may be about that very token."""
    inputs = (message for message in conversation.messages if message.role is not Role.ASSISTANT)
    return any(token in plain_text(part) for message in inputs for part in message.parts)


def strip_quote_tokens(arguments: dict[str, Any], conversation: Conversation) -> list[Defect]:
    """Takes Gemma's quote tokens from around values, in place. One at only one end means that the value was split."""
    places = [
        (holder, key)
        for holder, key in scalars_in(arguments)
        if isinstance(text := holder[key], str) and (text.startswith(GEMMA_QUOTE) or text.endswith(GEMMA_QUOTE))
    ]
    if not places or _was_given(GEMMA_QUOTE, conversation):
        return []
    for holder, key in places:
        before, *inside, after = holder[key].split(GEMMA_QUOTE)
        if before or after or len(inside) != 1:
            return [Defect(DefectKind.LEAKED_MARKUP, "a value holds a stray quote token")]
        holder[key] = inside[0]
    return [Defect(DefectKind.LEAKED_MARKUP, "values stand between quote tokens", mended=True)]


def swallowed_arguments(arguments: dict[str, Any], schema: dict[str, Any]) -> list[Defect]:
    """A value that holds the opening tag of an argument which the tool takes and the call lacks."""
    members = schema.get("properties")
    absent = members.keys() - arguments.keys() if isinstance(members, dict) else set()
    for key, value in arguments.items():
        if not absent or not isinstance(value, str):
            continue
        opener = next((found for found in _ARGUMENT_OPENER.finditer(value) if found["key"] in absent), None)
        if opener and not _CALL_OPENER.search(value, 0, opener.start()):  # A whole call is being written down.
            return [Defect(DefectKind.LEAKED_MARKUP, f"{key} is not closed, and has swallowed {opener['key']}")]
    return []
