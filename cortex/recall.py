"""Recall: the one fixed tool, its plain-text twin, and the answers to both. Recalled lines are exact."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from archive.pointer import pointers_in
from cortex.model.prompt import Tool
from cortex.text.ranking import rank
from cortex.text.tokens import estimate_tokens

RECALL_LINE = "RECALL:"
RECALL_TOOL = Tool(
    name="recall_context",
    description="Get this conversation's archived text by id or query.",
    schema={
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "query": {"type": "string"},
            "start_line": {"type": "integer"},
            "end_line": {"type": "integer"},
        },
    },
)
LAST_ROUND = "[Gateway: that was the last recall for this reply. Finish with what you have.]"
FAILED = "[Gateway: recall failed. Do not ask again; run the original call instead.]"
PAGE_TOKENS = 6_000

_RECALL_LINE = re.compile(rf"^{RECALL_LINE}[ \t]*(\S.*)$", re.MULTILINE)
_LABELLED = re.compile(r"^[A-Z0-9_ ]{2,30}:", re.MULTILINE)
_ASIDE_CHARS = 200
_LINE_RANGE = re.compile(r"\b(\d{1,9})(?:\s*-\s*(\d{1,9}))?\b")
_OFFSET = re.compile(r"rc_[0-9a-z]+@(\d{1,10})")
_LONGEST_LINE = 2_000
_MOST_CHARS_PER_TOKEN = 16
_PASSAGE_LINES = 12
_MATCHES = 6
_QUERY_WORDS = 24
_USAGE = "[Gateway: give an id from the log of archived rounds, or a query.]"


@dataclass(frozen=True, slots=True)
class Wish:
    id: str = ""
    query: str = ""
    start_line: int | None = None
    end_line: int | None = None
    offset: int | None = None
    """The character to read on from, written `ID@OFFSET`, after a page that ended inside a line."""


def _line_number(value: Any) -> int | None:
    return int(value) if re.fullmatch(r"[0-9]{1,9}", str(value)) and int(value) else None


def _offset_in(text: str) -> int | None:
    return int(found[1]) if (found := _OFFSET.search(text)) else None


def wish_of_call(arguments: Any) -> Wish:
    if not isinstance(arguments, dict):
        return Wish(next(iter(pointers_in(str(arguments))), ""))
    named, query = (str(arguments.get(key) or "").strip() for key in ("id", "query"))
    start_line, end_line = (_line_number(arguments.get(key)) for key in ("start_line", "end_line"))
    return Wish(next(iter(pointers_in(named)), named), query, start_line, end_line, _offset_in(named))


def wish_of_text(text: str) -> tuple[str, Wish] | None:
    """The text before a recall line, and what the line asks for. In the middle of an answer it is only a word."""
    body = text.lstrip()
    for found in _RECALL_LINE.finditer(body):
        after = body[found.end() :].strip()
        is_aside = not found.start() and len(after) < _ASIDE_CHARS and not _LABELLED.search(after)
        if not after or is_aside or pointers_in(found[1]):
            break
    else:
        return None
    before, asked = text[: len(text) - len(body) + found.start()], found[1].strip()
    if not (pointers := pointers_in(asked)):
        return before, Wish(query=asked)
    if (offset := _offset_in(asked)) is not None:
        return before, Wish(pointers[0], offset=offset)
    lines = _LINE_RANGE.search(asked)
    return before, Wish(pointers[0], "", *(map(_line_number, lines.groups()) if lines else ()))


def _lines(text: str) -> list[str]:
    """Lines with their ends. One that is too long for a page counts as several, so that paging reaches all of it."""
    lines = [line + "\n" for line in text.split("\n")]
    lines[-1] = lines[-1][:-1]
    return [line[at : at + _LONGEST_LINE] for line in lines for at in range(0, len(line), _LONGEST_LINE)]


def _fitting(text: str, tokens: int) -> str:
    """The longest start of the text that is within so many tokens."""
    text = text[: max(tokens, 0) * _MOST_CHARS_PER_TOKEN]
    if estimate_tokens(text) <= tokens:
        return text
    too_long = bisect_right(range(len(text) + 1), tokens, key=lambda size: estimate_tokens(text[:size]))
    return text[: max(too_long - 1, 0)]


def page(pointer: str, text: str, wish: Wish, page_tokens: int) -> str:
    """The lines asked for, as far as they fit `page_tokens` with their heading, which says how to read on."""
    lines = _lines(text)
    if not lines:
        return f"[Gateway: {pointer} is empty.]"
    starts = [0, *accumulate(map(len, lines))]
    first = (wish.start_line or 1) if wish.offset is None else bisect_right(starts, wish.offset)
    wanted = min(wish.end_line or len(lines), len(lines))
    if first > wanted:
        return f"[Gateway: {pointer} has lines 1-{len(lines)}.]"
    start = wish.offset or starts[first - 1]
    if start == 0 and wanted == len(lines) and _fitting(text, page_tokens) == text:
        return text

    def heading(last: int, more: str) -> str:
        return f"[Gateway: {pointer}, lines {first}-{last} of {len(lines)}.{more}]\n"

    def read_on(offset: int) -> str:
        return f" The line goes on at id {pointer}@{offset}."

    room = page_tokens - estimate_tokens(heading(len(lines), read_on(len(text))))
    end = start + len(_fitting(text[start : starts[wanted]], room))
    last = bisect_right(starts, end) - 1
    if last < first:
        return heading(first, read_on(end)) + text[start:end]
    more = f" The next page starts at line {last + 1}." if last < len(lines) else ""
    return heading(last, more) + text[start : starts[last]]


def search(query: str, texts: Mapping[str, str], page_tokens: int) -> str:
    passages = [
        (pointer, at + 1, "".join(lines[at : at + _PASSAGE_LINES]))
        for pointer, lines in ((pointer, _lines(text)) for pointer, text in _likely(query, texts))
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
    lines = _lines(text)
    passage = "".join(lines[line - 1 : line - 1 + _PASSAGE_LINES])
    matches = (re.search(re.escape(words), passage, re.IGNORECASE) for words in (query, *query.split()))
    match_at = next((match.start() for match in matches if match), 0)
    offset = sum(map(len, lines[: line - 1])) + max(match_at - page_tokens // 3, 0)
    return page(pointer, text, Wish(offset=offset), page_tokens)


def _likely(query: str, texts: Mapping[str, str]) -> Iterable[tuple[str, str]]:
    """A substring test is far cheaper than ranking, and leaves it only the texts with the rarest words."""
    phrase, lowered = query.lower(), {pointer: text.lower() for pointer, text in texts.items()}
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", phrase)))[:_QUERY_WORDS]
    scores = {pointer: float(phrase in text) * len(words) for pointer, text in lowered.items()}
    for word in words:
        stem = word[: max(4, len(word) - 3)] if word.isascii() else word[:2]
        whole = re.compile(rf"{word}(?<![^\W_]{word})(?![^\W_])")
        near = [pointer for pointer, text in lowered.items() if stem in text]
        for having in (near, [pointer for pointer in near if whole.search(lowered[pointer])]):
            for pointer in having:
                scores[pointer] += 1 / len(having)
    best = set(sorted(scores, key=scores.__getitem__)[-4 * _MATCHES :])
    return [(pointer, text) for pointer, text in texts.items() if pointer in best and scores[pointer]]


def answer(
    wish: Wish,
    fetch: Callable[[str], str | None],
    all_texts: Callable[[], Mapping[str, str]],
    was_issued: Callable[[str], bool],
    page_tokens: int,
) -> str:
    """The answer to a recall. It is never over `page_tokens`, headings and notices included."""
    return _fitting(_answer(wish, fetch, all_texts, was_issued, page_tokens), page_tokens)


def _answer(
    wish: Wish,
    fetch: Callable[[str], str | None],
    all_texts: Callable[[], Mapping[str, str]],
    was_issued: Callable[[str], bool],
    page_tokens: int,
) -> str:
    if not wish.id:
        return search(wish.query, all_texts(), page_tokens) if wish.query else _USAGE
    text = fetch(wish.id)
    if text is None and was_issued(wish.id):
        return "[Gateway: that text is no longer stored. Do not ask again; run the call that its log line names.]"
    if text is None:
        return "[Gateway: no such id. Copy it exactly from the log of archived rounds, or search with a query.]"
    if wish.query and not wish.start_line and wish.offset is None and estimate_tokens(text) > page_tokens:
        return search(wish.query, {wish.id: text}, page_tokens)
    return page(wish.id, text, wish, page_tokens)
