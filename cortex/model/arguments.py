"""Servers that parse the history reject every request once it holds a call whose arguments are not an object."""

import json

from cortex.model.conversation import Call


def valid_arguments(call: Call) -> str | None:
    """What to send in place of such arguments. Their text is kept, so their error result still makes sense."""
    if call.freeform or isinstance(call.value, dict):
        return None
    return json.dumps({"invalid_arguments": call.arguments}, ensure_ascii=False) if call.arguments.strip() else "{}"
