"""The hits of one search, as the model reads them: verbatim, under headings that say where they are from."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cortex.recall.corpus import Corpus, SearchedText
from cortex.recall.units import LINE_NUMBER, Span, halves, opening
from cortex.text.ranking import Query
from cortex.text.terms import searchable
from cortex.text.tokens import estimate_tokens

_FOOTER = "[Gateway: these are the best matches. To read around one, give its id and lines.]"
_LONGEST_EDIT_CHARS = 2_400
_REPEATED_SHARE = 0.7
_QUOTE_MARKS = " \t\r>|+-"


class Hit(NamedTuple):
    text: int
    """Its position among the texts that were searched."""
    span: Span


def _lines_of(text: str) -> list[str]:
    """Without line numbers, indentation, and quote or diff marks, which differ between two showings of a text."""
    return [bare for line in LINE_NUMBER.sub("", text).split("\n") if (bare := line.strip(_QUOTE_MARKS))]


def _is_among(lines: Sequence[str], known: Container[str]) -> bool:
    return bool(lines) and sum([len(line) for line in lines if line in known]) >= _REPEATED_SHARE * sum(map(len, lines))


@dataclass(frozen=True)
class _Candidate:
    hit: Hit
    lines: list[str]
    matching_lines: set[str]

    @classmethod
    def of(cls, hit: Hit, corpus: Corpus, query: Query) -> "_Candidate":
        lines = _lines_of(corpus.texts[hit.text].text[hit.span.start : hit.span.end])
        tally = query.tally(map(searchable, lines))
        return cls(hit, lines, {lines[at] for mentions in tally.mentions for at in mentions})

    def repeats(self, known: set[str]) -> bool:
        """A version that differs in a line which the query names is no repeat."""
        return self.matching_lines <= known and _is_among(self.lines, known)


def _last_seen(candidate: _Candidate, candidates: Sequence[_Candidate], corpus: Corpus) -> _Candidate:
    """Of the same text from several readings, the latest is the one to trust."""
    paths = corpus.texts[candidate.hit.text].paths
    later = [it for it in candidates if it.hit.text > candidate.hit.text and corpus.texts[it.hit.text].paths == paths]
    return max((it for it in later if candidate.repeats(set(it.lines))), key=lambda it: it.hit, default=candidate)


def _joined(spans: Sequence[Span]) -> list[Span]:
    """In order, with those that touch made one."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined


def _belongs_with(source: SearchedText, span: Span) -> list[Span]:
    """Both sides of an edit that the span lies in, or how the result begins if the span is of a call."""
    if span.start < source.result_at < len(source.text):
        result = opening(source.text, source.result_at)
        is_near = result.start - span.end < result.size
        return [Span(span.start, result.end) if is_near else result]
    edits = [edit.span for edit in source.edits if edit.span.overlaps(span)]
    return edits if sum([edit.size for edit in edits]) <= _LONGEST_EDIT_CHARS else []


class _Answer:
    """A section for each text that has hits. It never grows past its budget."""

    def __init__(self, corpus: Corpus, budget_tokens: int) -> None:
        self._corpus = corpus
        self._room = budget_tokens - estimate_tokens(_FOOTER)
        self._spans: dict[int, list[Span]] = {}
        self._sections: dict[int, str] = {}
        self.shown_lines: set[str] = set()
        self._origins: dict[int, list[str]] = {}
        self._known_lines: defaultdict[int, list[tuple[int, int]]] = defaultdict(lambda: [(0, 1)])
        """For each text, offsets with their line numbers, so that a huge text is counted through only once."""

    def __str__(self) -> str:
        return "".join(self._sections[at] for at in sorted(self._sections)) + _FOOTER

    def offer(self, hit: Hit) -> bool:
        """Takes the hit if it fits, and if possible what belongs with it."""
        more = _belongs_with(self._corpus.texts[hit.text], hit.span)
        if more and self._take(hit.text, [hit.span, *more]):
            return True
        return self._take(hit.text, [hit.span])

    def _take(self, at: int, more: Sequence[Span]) -> bool:
        spans = _joined([*self._spans.get(at, ()), *more])
        section = self._section(at, spans)
        cost = estimate_tokens(section) - estimate_tokens(self._sections.get(at, ""))
        if cost > self._room:
            return False
        self._room -= cost
        self._spans[at], self._sections[at] = spans, section
        for span in more:
            self.shown_lines.update(_lines_of(self._corpus.texts[at].text[span.start : span.end]))
        return True

    def _section(self, at: int, spans: Sequence[Span]) -> str:
        source = self._corpus.texts[at]
        if at not in self._origins:
            self._origins[at] = self._origin(at)
        lines: list[str] = []
        for span in spans:
            facts = self._place(at, span) if lines else self._origins[at] + self._place(at, span)
            lines += [f"[Gateway: {', '.join(facts)}]", source.text[span.start : span.end].rstrip()]
        return "\n".join(lines) + "\n"

    def _origin(self, at: int) -> list[str]:
        source = self._corpus.texts[at]
        facts = [f"round {source.moment.round}" if source.moment else "", source.origin]
        if change := self._corpus.later_change(source):
            verb = "was changed" if change.is_certain else "may have been changed"
            facts.append(f"file {verb} later in round {change.moment.round}")
        return [fact for fact in (*facts, source.pointer) if fact]

    def _place(self, at: int, span: Span) -> list[str]:
        source = self._corpus.texts[at]
        if span.size == len(source.text):
            return ["whole"]
        first = self._line_at(at, span.start)
        last = first + source.text[span.start : span.end].rstrip().count("\n")
        facts = [f"lines {first}-{last}" if last > first else f"line {first}"]
        if source.pointer and span.start and source.text[span.start - 1] != "\n":
            facts.append(f"from id {source.pointer}@{span.start}")
        if any(span.overlaps(edit.old) and not span.overlaps(edit.new) for edit in source.edits):
            facts.append("text that this edit replaced")
        return facts

    def _line_at(self, at: int, offset: int) -> int:
        known = self._known_lines[at]
        start, line = known[bisect_right(known, offset, key=lambda place: place[0]) - 1]
        line += self._corpus.texts[at].text.count("\n", start, offset)
        insort(known, (offset, line))
        return line


def write_hits(corpus: Corpus, hits: Sequence[Hit], query: Query, budget_tokens: int) -> str:
    """`hits` are given best first. The best is always shown, if need be in part."""
    answer = _Answer(corpus, budget_tokens)
    candidates = [_Candidate.of(hit, corpus, query) for hit in hits]
    first, *others = [_last_seen(candidate, candidates, corpus) for candidate in candidates]
    hit, text = first.hit, corpus.texts[first.hit.text].text
    while not answer.offer(hit) and hit.span.size > 1:
        left, right = halves(text, hit.span)
        scores = query.tally(searchable(text[half.start : half.end]) for half in (left, right)).scores()
        hit = Hit(hit.text, left if scores[0] >= scores[1] else right)
    # What the model can see anyway gets only the room that is left.
    in_view = set(_lines_of(corpus.in_view))
    for candidate in sorted(others, key=lambda it: it.repeats(in_view)):
        if not candidate.repeats(answer.shown_lines):
            answer.offer(candidate.hit)
    return str(answer)
