"""What a provider's refusal means for the gateway. Providers give no codes for this, so wording is all there is."""

import re
from dataclasses import dataclass

_OVERFLOW = re.compile(
    r"prompt is too long|context[_ ]length[_ ]exceeded|exceeds? the context window|maximum context length"
    r"|exceeds the maximum number of tokens|exceeded model token limit|exceed_context_size|available context size"
    r"|(?:greater|longer) than the context length|exceed context limit|longer than the maximum model length",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:> |maximum context length is |\"n_ctx\": ?|tokens allowed \(|token limit: |context size \("
    r"|maximum model length of |context length of only |n_ctx: )(\d{3,9})"
)
_SIZE = re.compile(
    r"(?:too long: |\"n_prompt_tokens\": ?|resulted in |request has |token count \(|n_keep: )(\d{3,9})"
    r"|\((\d{3,9}) (?:in the messages|of text input)|requested (\d{3,9}) tokens\.(?! \()"
)
_BINDING = re.compile(r"bound to a different conversation", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"invalid .?(?:signature|data).? in .?(?:redacted_)?thinking|invalid_encrypted_content"
    r"|encrypted content.{0,80}could not be (?:verified|decrypted)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Overflow:
    window: int | None
    prompt_tokens: int | None


def read_overflow(error: str) -> Overflow | None:
    if not _OVERFLOW.search(error):
        return None
    window, size = _WINDOW.search(error.replace("\\u003e", ">")), _SIZE.search(error)
    return Overflow(int(window[1]) if window else None, int(size[size.lastindex or 0]) if size else None)


def rejects_signature(error: str) -> bool:
    """Sealed thinking was refused, as it is behind another prefix or under another key."""
    return bool(_SIGNATURE.search(error)) or shows_binding(error)


def shows_binding(error: str) -> bool:
    return bool(_BINDING.search(error))
