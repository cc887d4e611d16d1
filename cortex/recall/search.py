"""Search archived texts for a query."""

import re
from collections.abc import Mapping

from cortex.recall.pages import lines_of, page
from cortex.recall.request import RecallRequest
from cortex.text.ranking import rank
from cortex.text.tokens import estimate_tokens

_PASSAGE_LINES = 12
_MATCHES = 6


def search(query: str, texts: Mapping[str, str], page_tokens: int) -> str:
    passages = [
        (pointer, at + 1, "".join(lines[at : at + _PASSAGE_LINES]))
        for pointer, lines in ((pointer, lines_of(text)) for pointer, text in texts.items())
        for at in range(0, len(lines), _PASSAGE_LINES)
    ]
    scores = rank(query, [text for _, _, text in passages])
    phrase = query.lower()
    ranked = sorted(
        (
            (phrase in passage[2].lower(), score, at)
            for at, (passage, score) in enumerate(zip(passages, scores, strict=True))
        ),
        reverse=True,
    )
    found: list[str] = []
    for exact, score, at in ranked[:_MATCHES]:
        if not exact and score <= 0:
            break
        pointer, line, text = passages[at]
        hit = f"[Gateway: {pointer}, from line {line}.]\n{text.removesuffix(chr(10))}"
        if (size := estimate_tokens(hit + "\n")) <= page_tokens:
            found.append(hit)
            page_tokens -= size
        elif not found:
            return _around_match(query, pointer, texts[pointer], line, page_tokens)
    return "\n".join(found) or "[Gateway: no archived text matches. Try other words, or run the tool again.]"


def _around_match(query: str, pointer: str, text: str, line: int, page_tokens: int) -> str:
    """A page that opens just before the match in a passage that is too large to show."""
    lines = lines_of(text)
    passage = "".join(lines[line - 1 : line - 1 + _PASSAGE_LINES])
    matches = (re.search(re.escape(words), passage, re.IGNORECASE) for words in (query, *query.split()))
    match_at = next((match.start() for match in matches if match), 0)
    offset = sum(map(len, lines[: line - 1])) + max(match_at - page_tokens // 3, 0)
    return page(pointer, text, RecallRequest(offset=offset), page_tokens)
