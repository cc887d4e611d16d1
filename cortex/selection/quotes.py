"""Earlier text that a question needs, quoted before it so that the prompt up to there stays as it was."""

import re
from collections.abc import Iterable

from cortex.selection.chunks import Chunk
from cortex.text.tokens import estimate_tokens

_OPENING = "[Quoted from earlier in this chat, where it was left out. The user's new message follows the quotes.]\n"
_OWN_TAG = re.compile(r"<\s*/?\s*earlier\b", re.IGNORECASE)
OPENING_TOKENS = estimate_tokens(_OPENING) + 1
TAG_TOKENS = estimate_tokens("<earlier-assistant>\n\n</earlier-assistant>\n")


def can_be_quoted(chunk: Chunk) -> bool:
    """A text that could close its quote would go on as the user's own words."""
    return not _OWN_TAG.search(chunk.text)


def quote(chunks: Iterable[Chunk]) -> str:
    quotes = [f"<earlier-{chunk.role}>\n{chunk.text}\n</earlier-{chunk.role}>\n" for chunk in chunks]
    return f"{_OPENING}{''.join(quotes)}\n"
