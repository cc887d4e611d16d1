"""Errors with which a server says that it could not parse its own model's tool call."""

import re

from cortex.model.prompt import Prompt, ToolChoice

_UNPARSED_CALL = re.compile(
    "|".join(
        [
            r"error parsing tool call",  # Ollama: gpt-oss
            r"XML syntax error on line|expected element type",  # Ollama: Qwen, GLM
            r"Failed to parse input at pos",  # llama.cpp
            r"Failed to parse tool call arguments as JSON",  # llama.cpp, Groq
        ]
    )
)
_COMPLAINT = (
    "The server could not parse the tool call in your last reply, so nothing was run. Make the call again, in exactly "
    "the required syntax, and split it up if it was long. Do not mention this."
)


def complaint_about_unparsed_call(prompt: Prompt, error: str) -> str | None:
    """What to tell the model in one more try, or None for any other error.

    `error` is the body of an HTTP error, or an error event of a stream. It is not quoted, as it may hold any text.
    """
    may_call = prompt.tools and prompt.options.tool_choice is not ToolChoice.NONE
    return _COMPLAINT if may_call and _UNPARSED_CALL.search(error) else None
