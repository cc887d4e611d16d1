"""What a provider's error means for the gateway. Providers share no codes for this, so wording is all there is."""

import re
from dataclasses import dataclass
from typing import Any

from gateway.wire.jsonio import Json

# Each is a regular expression. `{window}` and `{size}` stand for the numbers that an error states.
_OVERFLOWS = (
    r"prompt is too long: {size} tokens > {window}",  # Anthropic
    r"exceed context limit: {size} \+ \d+ > {window}",  # Anthropic, with the output limit
    r"maximum context length is {window}",  # OpenAI, vLLM, OpenRouter, DeepSeek
    r"exceed the configured limit of {window}",  # OpenAI's input limit
    r"token count (?:\({size}\) )?exceeds the maximum number of tokens allowed(?: \(?{window})?",  # Gemini
    r"maximum prompt length is {window}(?: but the request contains {size})?",  # xAI
    r"prompt token count of {size} exceeds the limit of {window}",  # Copilot
    r"range of input length should be \[\d+, ?{window}",  # DashScope
    r"exceeded model token limit(?:: {window})?",  # Kimi
    r"(?:contains {size} tokens.{0,40})?too large for model with {window}",  # Mistral
    r"current length is {size} while limit is {window}",  # Cerebras
    r"input \({size} tokens\) is longer than the model.{1,8} context length \({window}",  # SGLang, Together
    r"input length \(?{size}(?: tokens)?\)? exceeds the maximum allowed (?:input )?length (?:of |\(){window}",  # SGLang
    r"maximum context length (?:of |\(){window}",  # SGLang, vLLM
    r"longer than the maximum model length(?: of {window})?",  # vLLM
    r"max_new_tokens` must be <= {window}(?:\. Given: {size})?",  # Text Generation Inference
    r"(?:request \({size} tokens\) exceeds the )?available context size(?: \({window})?",  # llama.cpp
    r"configured context size is {window}",
    r"context length of only {window}",  # LM Studio
    r"(?:greater|longer) than the context length",  # LM Studio, Ollama
    r"(?:prompt|input) (?:is )?too long",  # Bedrock, Ollama
    r"prompt exceeds max length|prompt 超长",  # Z.ai
    r"context window exceeds limit",  # MiniMax
    r"exceed max message tokens",  # Doubao
    r"reduce the length of the messages",  # Groq
    r"exceed(?:s|ed)? (?:the )?(?:model.{0,8} )?(?:max(?:imum)? )?context (?:window|length|limit|size)",
    r"context[_ ](?:length|window|size)[_ ](?:has been )?exceeded|exceed_context_size|max_prompt_tokens_exceeded",
    r"maximum context length|maximum allowed input length|too many (?:input )?tokens",
)
# Numbers that stand apart from the wording.
_FIGURES = (
    r"n_ctx\W{1,4}{window}",
    r"(?:n_prompt_tokens|n_keep)\W{1,4}{size}",
    r"\({size} (?:in the messages|of text input)",
    r"{size} tokens from the input messages",
    r"(?:resulted in|request has|prompt has|prompt contains at least) {size}",
    r"requested {size} tokens\.(?! \()",
)
_NUMBER = r"\d{1,3}(?:,\d{3}){1,2}|\d{3,9}"


def _compiled(wordings: tuple[str, ...]) -> list[re.Pattern[str]]:
    with_windows = [wording.replace("{window}", f"(?P<window>{_NUMBER})") for wording in wordings]
    return [re.compile(wording.replace("{size}", f"(?P<size>{_NUMBER})"), re.IGNORECASE) for wording in with_windows]


_OVERFLOW_PATTERNS, _FIGURE_PATTERNS = _compiled(_OVERFLOWS), _compiled(_FIGURES)
# Groq and Bedrock word a rate limit much as others word an overflow.
_RATE_LIMIT = re.compile(
    r"rate.?limit|too many requests|throttl|tokens per (?:min|hour|day)|\bTP[MD]\b|please wait", re.IGNORECASE
)
_OTHER_CAUSE = re.compile(
    r"quota|billing|credit|api.?key|content.?(?:filter|policy|management)|safety|moderation|inappropriate",
    re.IGNORECASE,
)
_BINDING = re.compile(r"bound to a different conversation", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"invalid .?(?:signature|data).? in .?(?:redacted_)?thinking|invalid_encrypted_content"
    r"|encrypted content.{0,80}could not be (?:verified|decrypted)",
    re.IGNORECASE,
)
_TOO_MANY_TOOLS = re.compile(
    r"tools\W{1,6}(?:array too long|maximum number of items)|too many (?:tools|functions)"
    r"|maximum (?:number of )?tools|(?:maximum of|more than|at most) \d+ (?:tools|functions)",
    re.IGNORECASE,
)
_QUIRKS: tuple[tuple[str, dict[str, object]], ...] = (
    (
        r"must alternate|alternate between|unexpected role \W{0,3}user\W{0,3} after role|successive user",
        {"alternates_roles": True},
    ),
    (r"reasoning_content.{0,60}(?:must be passed back|is missing)", {"reasoning_field": "reasoning_content"}),
    (r"missing a \W?thought_signature", {"signs_calls": True}),
)
# A validator quotes the value that it refuses, and a conversation may hold any wording.
_QUOTED_INPUT = re.compile(r"""["']input\\*["']: ?\\*["'\[{]""")
_INVALID_TYPES = ("invalid_request_error", "BadRequestError")


@dataclass(frozen=True, slots=True)
class Overflow:
    window: int | None
    prompt_tokens: int | None


def own_words(error: str) -> str:
    """An error's body up to where it quotes the request."""
    return _QUOTED_INPUT.split(error, maxsplit=1)[0].replace("\\u003e", ">").replace("\\u003c", "<")


def _stated(name: str, matches: list[re.Match[str]]) -> int | None:
    numbers = (match.groupdict().get(name) for match in matches)
    return next((int(number.replace(",", "")) for number in numbers if number), None)


def read_overflow(error: str) -> Overflow | None:
    words = own_words(error)
    matches = [match for pattern in _OVERFLOW_PATTERNS if (match := pattern.search(words))]
    if not matches or _RATE_LIMIT.search(words):
        return None
    matches += [match for pattern in _FIGURE_PATTERNS if (match := pattern.search(words))]
    return Overflow(_stated("window", matches), _stated("size", matches))


def may_hide_overflow(error: str) -> bool:
    """False where the error names a cause that a smaller prompt is not meant to cure."""
    words = own_words(error)
    return not (_RATE_LIMIT.search(words) or _OTHER_CAUSE.search(words) or rejects_signature(words))


def rejects_signature(error: str) -> bool:
    """Sealed thinking was refused, as it is behind another prefix or under another key."""
    return bool(_SIGNATURE.search(error)) or shows_binding(error)


def shows_binding(error: str) -> bool:
    return bool(_BINDING.search(error))


def has_too_many_tools(error: str) -> bool:
    return bool(_TOO_MANY_TOOLS.search(own_words(error)))


def quirks_named_in(error: str) -> dict[str, object]:
    """The profile fields that would meet the rule that this error states."""
    words, quirks = own_words(error), {}
    for wording, fields in _QUIRKS:
        if re.search(wording, words, re.IGNORECASE):
            quirks.update(fields)
    return quirks


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def error_in(answer: Any) -> Json | None:
    """The error that a body or an event carries under HTTP 200, without the rest, which may echo the request."""
    fields = _object(answer)
    choices = fields.get("choices")
    choice = _object(choices[0]) if isinstance(choices, list) and choices else {}
    for holder in (fields, _object(fields.get("response")), choice):
        if error := holder.get("error"):
            return error if isinstance(error, dict) else {"message": error}
    if "error" in (fields.get("type"), fields.get("object")):
        return fields
    if _object(fields.get("base_resp")).get("status_code"):  # MiniMax
        return _object(fields["base_resp"])
    return None


def status_meant_by(error: Json, text: str) -> int:
    """The HTTP status that an error would have had if it had come before the response's head."""
    code = error.get("code")
    if read_overflow(text):
        return 400
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return 400 if error.get("type") in _INVALID_TYPES else 500
