"""The answer to a recall. Recalled text is exact, and no answer is over its budget."""

from collections.abc import Callable, Mapping

from cortex.recall.pages import fitting, page
from cortex.recall.request import RecallRequest
from cortex.recall.search import search

LAST_ROUND = "[Gateway: that was the last recall for this reply. Finish with what you have.]"
FAILED = "[Gateway: recall failed. Do not ask again; run the original call instead.]"
PAGE_TOKENS = 6_000

_USAGE = "[Gateway: give an id from the log of archived rounds, or a query.]"


def answer(
    request: RecallRequest,
    fetch: Callable[[str], str | None],
    all_texts: Callable[[], Mapping[str, str]],
    was_issued: Callable[[str], bool],
    page_tokens: int,
) -> str:
    """The answer to a recall. It is never over `page_tokens`, headings and notices included."""
    return fitting(_answer(request, fetch, all_texts, was_issued, page_tokens), page_tokens)


def _answer(
    request: RecallRequest,
    fetch: Callable[[str], str | None],
    all_texts: Callable[[], Mapping[str, str]],
    was_issued: Callable[[str], bool],
    page_tokens: int,
) -> str:
    if not request.id:
        return search(request.query, all_texts(), page_tokens) if request.query else _USAGE
    text = fetch(request.id)
    if text is None and was_issued(request.id):
        return "[Gateway: that text is no longer stored. Do not ask again; run the call that its log line names.]"
    if text is None:
        return "[Gateway: no such id. Copy it exactly from the log of archived rounds, or search with a query.]"
    names_a_place = request.start_line or request.offset is not None
    if request.query and not names_a_place and fitting(text, page_tokens) != text:
        return search(request.query, {request.id: text}, page_tokens)
    return page(request.id, text, request, page_tokens)
