"""Which chunks go in. What is mandatory is never cut: if it does not fit, the choice is refused."""

import heapq
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress, pairwise
from typing import NamedTuple

from cortex.model.conversation import Role
from cortex.selection.scoring import WEIGHTS, Scorer

# Rules and corrections that are only inferred from wording pile up in a long chat, and some are mistaken. Beyond
# this share of the room they compete by rank, so that they never crowd out the answer or force a refusal.
_INFERRED_SHARE = 0.35
_WANTED_SHARE = 0.5
_NEWEST_SHARE = 0.25
_NEEDED_SHARE = 0.15
"""A question needs the matches that a choice for it would hold in this share of the budget."""
_CLOSE_MATCH = 0.7
"""Of the best match's score. With nothing as good as this in view, the question cannot do without the best."""
_WANTED_CHUNKS = 8
_BEST_MATCHES = 3
"""Scores are per token, so these go in first: a long match must not lose to its short neighbours."""
_FILLS = 2
_FULL_ENOUGH = 0.99
_RARE_HOLDERS = 20
_SHORTEST_DUPLICATE_TERMS = 4
"""A repeated "yes" answers a different question each time."""


class Disposition(StrEnum):
    INCLUDED_MANDATORY = "INCLUDED_MANDATORY"
    INCLUDED_RELEVANT = "INCLUDED_RELEVANT"
    OMITTED_DUPLICATE = "OMITTED_DUPLICATE"
    OMITTED_SUPERSEDED = "OMITTED_SUPERSEDED"
    OMITTED_LOW_RELEVANCE = "OMITTED_LOW_RELEVANCE"
    OMITTED_REGENERABLE = "OMITTED_REGENERABLE"
    REFERENCED_NOT_INLINE = "REFERENCED_NOT_INLINE"
    REQUIRES_EXPANSION = "REQUIRES_EXPANSION"


class Ruling(NamedTuple):
    """What became of a chunk, and why."""

    disposition: Disposition
    reason: str


_NEWEST = Ruling(Disposition.INCLUDED_MANDATORY, "one of the newest turns")
_BEST_MATCH = Ruling(Disposition.INCLUDED_RELEVANT, "one of the best matches")
_RANKED = Ruling(Disposition.INCLUDED_RELEVANT, "ranked within the budget")


@dataclass(frozen=True)
class _Wanted:
    """The chunks for words that the model asked for, best first."""

    chunks: list[int]
    ruling: Ruling


@dataclass(frozen=True)
class Need:
    chunks: list[int]
    """A chunk and all that corrects it, in view or not, so that the correction is always the last word."""
    essential: bool


@dataclass(frozen=True)
class Refused:
    reason: str


@dataclass(frozen=True)
class Layout:
    """What it costs to present chunks."""

    costs: Sequence[int]
    gap_tokens: int
    measure: Callable[[list[int]], int]
    """The exact size of the whole result with these chunks, given in order."""


class Choice:
    """One question's choice among chunks, which are known by their positions."""

    def __init__(self, scorer: Scorer, layout: Layout, question: str, newest: Sequence[int]) -> None:
        """`newest` holds the chunks of the latest turns, last first."""
        self._scorer = scorer
        self._chunks = scorer.chunks
        self._layout = layout
        self._newest = newest
        self.scores, self._signals = scorer.score(question, newest)
        self._ranked = sorted(range(len(self._chunks)), key=self.scores.__getitem__, reverse=True)
        self._barred = self._superseded()
        self._corrections = self._link_corrections()
        self.kept: dict[int, Ruling] = {}
        """In the order of going in."""
        self._by_wording: dict[str, int] = {}
        self._budget = 0
        self._spent = 0
        self._room = 0
        """What the mandatory chunks leave of the budget."""

    def decide(self, budget_tokens: int, pinned: Mapping[int, str], wanted: Sequence[str] = ()) -> Refused | None:
        """Each of `wanted` brings in chunks that the choice without it left out, in place of the weakest."""
        reasons = {**self._marked(), **pinned}
        mandatory = {at: Ruling(Disposition.INCLUDED_MANDATORY, reason) for at, reason in reasons.items()}
        if self._take_all(mandatory, budget_tokens):
            return None
        self._start(mandatory, budget_tokens)
        if self._room < 0:
            return Refused(f"mandatory text alone takes {self._spent:,} tokens, over the budget of {self._budget:,}")
        self._complete([])
        requests: list[_Wanted] = []
        for words in wanted:
            requests.append(self._request(words))
            self._start(mandatory, budget_tokens)
            self._complete(requests)
        return None

    def widen(self, extra_tokens: int, wanted: Sequence[str]) -> None:
        """Adds the best omitted chunks under a larger budget. Nothing leaves."""
        self._start(self.kept, self._budget + extra_tokens)
        settled = len(self.kept)
        for words in wanted:
            request = self._request(words)
            self._fill(request.chunks, request.ruling, share=1 / len(wanted))
        self._finish(settled)

    def best_matches(self) -> list[int]:
        match = self._signals["match"]
        return [at for at in heapq.nlargest(_BEST_MATCHES, self._ranked, key=match.__getitem__) if match[at]]

    def needs(self, in_view: Collection[int], budget_tokens: int, wanted: Sequence[str]) -> list[Need]:
        """What the question needs beyond the chunks in view, the most needed first. It decides nothing."""
        match, follows = self._signals["match"], self._signals["follows"]
        asked = [[at for at in self._request(words).chunks if at not in in_view] for words in wanted]
        best = self.best_matches()
        essential = [at for chunks in asked for at in chunks[:1]]
        if all(match[at] < _CLOSE_MATCH for at in in_view):
            essential += best[:1]
        candidates = [*essential, *[at for chunks in asked for at in chunks[:_WANTED_CHUNKS]], *best]
        room = budget_tokens * _NEEDED_SHARE
        for at in self._ranked:
            if (room := room - self._layout.costs[at]) < 0:
                break
            if match[at] or follows[at]:
                candidates.append(at)
        seen = {self._wording(at) for at in in_view}
        needs = []
        for at in candidates:
            if at not in self._barred and self._wording(at) not in seen:
                seen.add(self._wording(at))
                needs.append(Need(self._with_corrections(at, budget_tokens), essential=at in essential))
        return needs

    def _take_all(self, mandatory: Mapping[int, Ruling], budget_tokens: int) -> bool:
        """Where everything fits, only repeats and retired records leave, and only if the marks fit as well."""
        everything = list(range(len(self._chunks)))
        least = sum([chunk.tokens - 1 for chunk in self._chunks])
        if least > budget_tokens or self._layout.measure(everything) > budget_tokens:
            return False
        self._start(mandatory, sys.maxsize)
        self._complete([])
        if self._layout.measure(sorted(self.kept)) > budget_tokens:
            self.kept = dict.fromkeys(everything, _RANKED) | self.kept
        self._start(self.kept, budget_tokens)
        return True

    def _start(self, kept: Mapping[int, Ruling], budget_tokens: int) -> None:
        self.kept = dict(kept)
        self._by_wording = {self._wording(at): at for at in kept}
        self._budget = budget_tokens
        self._spent = self._layout.measure(sorted(kept))
        self._room = self._budget - self._spent

    def _complete(self, requests: Sequence[_Wanted]) -> None:
        """Fills the room beside the mandatory chunks, each kind of chunk in its turn and up to its share."""
        settled, chunks = len(self.kept), self._chunks
        inferred = [
            at for at in self._ranked if chunks[at].is_rule or chunks[at].is_correction or at in self._corrections
        ]
        self._fill(inferred, None, _INFERRED_SHARE)
        for request in requests:
            # The best chunk may take any room, or else a long one could never be recalled.
            self._fill(request.chunks[:1], request.ruling)
            self._fill(request.chunks, request.ruling, _WANTED_SHARE / len(requests))
        # "Shorten that" means nothing without the last reply.
        self._fill(self._newest[:1], _NEWEST)
        self._fill(self._newest[1:], _NEWEST, _NEWEST_SHARE)
        self._fill(self.best_matches(), _BEST_MATCH)
        self._finish(settled)

    def parts(self) -> list[dict[str, float]]:
        """What each signal adds to each chunk's score, to three places."""
        parts: list[dict[str, float]] = [{} for _ in self._chunks]
        for name, signal in self._signals.items():
            weight = WEIGHTS[name] * 1000
            for own, value in zip(compress(parts, signal), filter(None, signal), strict=True):
                if thousandths := round(weight * value):
                    own[name] = thousandths / 1000
        return parts

    def ruling(self, at: int) -> Ruling:
        chunk = self._chunks[at]
        if self.kept.get(at) is _RANKED and not self._signals["match"][at]:
            return Ruling(
                Disposition.INCLUDED_RELEVANT, "shares no term with the task, but was the best use of the room"
            )
        if ruling := self.kept.get(at) or self._barred.get(at):
            return ruling
        if self._repeats(at):
            return Ruling(Disposition.OMITTED_DUPLICATE, f"same words as chunk {self._by_wording[self._wording(at)]}")
        if chunk.is_rule or chunk.is_correction:
            return Ruling(
                Disposition.REQUIRES_EXPANSION, "worded as a rule or correction, but others filled their share"
            )
        if self._signals["match"][at]:
            if self._layout.costs[at] > self._room:
                return Ruling(
                    Disposition.REFERENCED_NOT_INLINE, "matches, but exceeds all the room; a gap names its lines"
                )
            return Ruling(Disposition.REQUIRES_EXPANSION, "matches the task, but better chunks filled the budget")
        if chunk.role is Role.TOOL:
            return Ruling(Disposition.OMITTED_REGENERABLE, "tool traffic that shares no term with the task")
        return Ruling(Disposition.OMITTED_LOW_RELEVANCE, "shares no term with the task")

    def _superseded(self) -> dict[int, Ruling]:
        barred: dict[int, Ruling] = {}
        replaced: dict[str, int] = {}
        markers = [(at, chunk.marker) for at, chunk in enumerate(self._chunks) if chunk.marker]
        for at, marker in reversed(markers):
            if marker.kind == "SUPERSEDES":
                replaced[marker.content] = at
            elif marker.content in replaced:
                barred[at] = Ruling(Disposition.OMITTED_SUPERSEDED, f"superseded by chunk {replaced[marker.content]}")
                barred[replaced[marker.content]] = Ruling(Disposition.OMITTED_SUPERSEDED, "quotes a superseded record")
            elif marker.tags & {"SUPERSEDED", "EXPIRED"}:
                barred[at] = Ruling(Disposition.OMITTED_SUPERSEDED, "marked as no longer in force")
            elif "DISPOSABLE" in marker.tags:
                barred[at] = Ruling(Disposition.OMITTED_REGENERABLE, "marked as disposable")
        return barred

    def _marked(self) -> dict[int, str]:
        """Binding markers, once each. A SUPERSEDES that retired nothing stays, as its target may be plain text."""
        found: dict[tuple[str, str], int] = {}
        for at, chunk in enumerate(self._chunks):
            if (marker := chunk.marker) and at not in self._barred:
                warns = marker.kind == "FAILED APPROACH" and self._signals["match"][at]
                if marker.binding or warns or marker.kind == "SUPERSEDES":
                    found[marker.kind, marker.content] = at
        return {at: f"marked {kind}" for (kind, _), at in found.items()}

    def _link_corrections(self) -> dict[int, list[int]]:
        """The corrections of each chunk. One corrects the user's previous words or the earlier chunk most like it."""
        corrections: dict[int, list[int]] = {}
        said = [at for at, chunk in enumerate(self._chunks) if chunk.role is Role.USER and at not in self._barred]
        earlier: set[int] = set()
        for previous, at in pairwise(said):
            earlier.add(previous)
            if self._chunks[at].is_correction:
                holders = [self._scorer.index.mentions(term) for term in dict.fromkeys(self._chunks[at].terms)]
                rare = [places for places in holders if len(places) <= _RARE_HOLDERS]
                likeness = Counter([place for places in rare for place in places if place in earlier])
                for target in {previous, *[place for place, _ in likeness.most_common(1)]}:
                    corrections.setdefault(target, []).append(at)
        return corrections

    def _request(self, words: str) -> _Wanted:
        """Omitted matches, best first, each with its answer if it asks. Without any, the best of all omitted."""
        match = self._scorer.match(words)
        best = sorted([at for at in self._ranked if match[at]], key=match.__getitem__, reverse=True)
        found = []
        for at in best:
            found.append(at)
            if self._chunks[at].asks and at + 1 < len(self._chunks):
                found.append(at + 1)
        fresh = [at for at in found if at not in self.kept] or [at for at in self._ranked if at not in self.kept]
        # The best matches stay even if they were sent before.
        chunks = [*fresh[:1], *best[:_BEST_MATCHES], *fresh[1:]]
        return _Wanted(chunks, Ruling(Disposition.INCLUDED_RELEVANT, f"asked for: {words}"))

    def _wording(self, at: int) -> str:
        text = self._chunks[at].text.strip()
        return text if text.isprintable() and "  " not in text else " ".join(text.split())

    def _repeats(self, at: int) -> bool:
        chunk = self._chunks[at]
        if len(chunk.terms) < _SHORTEST_DUPLICATE_TERMS or (twin := self._by_wording.get(self._wording(at))) is None:
            return False
        # A rule said again may overturn what was said in between, so the later one is no mere repeat.
        return twin in self.kept and not (twin < at and (chunk.is_rule or chunk.is_correction))

    def _fill(self, candidates: Iterable[int], ruling: Ruling | None, share: float = 1) -> None:
        """Keeps each candidate that fits in a share of the room. Without a ruling, its wording gives the reason."""
        limit = min(self._budget, self._spent + int(share * self._room))
        costs, gap, kept = self._layout.costs, self._layout.gap_tokens, self.kept
        for at in candidates:
            if self._spent + costs[at] - gap > limit or at in kept or at in self._barred:
                continue
            group = self._with_corrections(at, limit - self._spent)
            cost = sum(map(self._cost_of_adding, group))
            if self._spent + cost <= limit and not self._repeats(at):
                self._spent += cost
                # Corrections go in first, so trimming never leaves a stale statement without its correction.
                for each in sorted(group, reverse=True):
                    kept[each] = ruling or self._inferred(each)
                    self._by_wording[self._wording(each)] = each

    def _cost_of_adding(self, at: int) -> int:
        """With no kept neighbour a chunk splits a gap in two, with one it shortens a gap, and with two closes one."""
        neighbours = (at - 1 in self.kept) + (at + 1 in self.kept)
        return self._layout.costs[at] + self._layout.gap_tokens * (1 - neighbours)

    def _with_corrections(self, at: int, room: int) -> list[int]:
        """The chunk and all that corrects it, or enough of that to show that it exceeds the room."""
        group, seen = [at], {at}
        for each in group:
            room -= self._layout.costs[each] - self._layout.gap_tokens
            if room < 0:
                break
            later = [other for other in self._corrections.get(each, ()) if other not in seen and other not in self.kept]
            seen.update(later)
            group += later
        return group

    def _inferred(self, at: int) -> Ruling:
        chunk = self._chunks[at]
        if chunk.is_correction:
            return Ruling(Disposition.INCLUDED_MANDATORY, "a correction")
        return Ruling(Disposition.INCLUDED_MANDATORY, "a standing rule" if chunk.is_rule else "later corrected")

    def _finish(self, settled: int) -> None:
        """Costs are close but not exact. Room that they leave is filled again; an excess leaves, last in first."""
        for _ in range(_FILLS):
            self._fill(self._ranked, _RANKED)
            self._spent = self._layout.measure(sorted(self.kept))
            if self._spent >= self._budget * _FULL_ENOUGH:
                break
        while self._spent > self._budget:
            while self._spent > self._budget and len(self.kept) > settled:
                last_in, _ = self.kept.popitem()
                self._spent -= self._layout.costs[last_in]
            self._spent = self._layout.measure(sorted(self.kept))
