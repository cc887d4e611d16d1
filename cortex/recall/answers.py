"""The answer to a recall. Recalled text is exact, and no answer is over its budget."""

from collections.abc import Callable
from dataclasses import replace

from cortex.recall.corpus import Corpus, SearchedText
from cortex.recall.pages import fitting, page
from cortex.recall.request import RecallRequest
from cortex.recall.search import search

LAST_ROUND = "[Gateway: that was the last recall for this reply. Finish with what you have.]"
FAILED = "[Gateway: recall failed. Do not ask again; run the original call instead.]"
PAGE_TOKENS = 6_000

_USAGE = "[Gateway: give an id from the log of archived rounds, or a query.]"
_GONE = "[Gateway: that text is no longer stored. Do not ask again; run the call that its log line names.]"
_UNKNOWN = "[Gateway: no such id. Copy it exactly from the log of archived rounds, or search with a query.]"


def answer(
    request: RecallRequest,
    fetch: Callable[[str], str | None],
    corpus: Callable[[], Corpus],
    was_issued: Callable[[str], bool],
    page_tokens: int,
) -> str:
    """A page of the text with this id, or the hits for a query. Headings and notices count towards `page_tokens`."""
    names_a_place = request.start_line or request.offset is not None
    if not request.id:
        found = search(request.query, corpus(), page_tokens) if request.query else _USAGE
    elif (text := fetch(request.id)) is None:
        found = _GONE if was_issued(request.id) else _UNKNOWN
    elif request.query and not names_a_place and fitting(text, page_tokens) != text:
        everything = corpus()
        known = [each for each in everything.texts if each.pointer == request.id]
        only_this = replace(everything, texts=known[-1:] or [SearchedText(request.id, text)])
        found = search(request.query, only_this, page_tokens)
    else:
        found = page(request.id, text, request, page_tokens)
    return fitting(found, page_tokens)
