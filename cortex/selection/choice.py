"""Which chunks go in. What is mandatory is never cut: if it does not fit, the choice is refused."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from cortex.conversation import Role
from cortex.selection.scoring import WEIGHTS, Index, total
from cortex.selection.terms import terms

# Rules and corrections that are only inferred from wording pile up in a long chat, and some are mistaken. Beyond
# this share of the room they compete by rank, so that they never crowd out the answer or force a refusal.
_INFERRED_SHARE = 0.35
_WANTED_SHARE = 0.5
_NEWEST_SHARE = 0.25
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


Ruling = tuple[Disposition, str]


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
    """One question's choice among the chunks of an index."""

    def __init__(self, index: Index, question: str, layout: Layout, budget_tokens: int) -> None:
        self._index, self._chunks, self._layout, self._budget = index, index.chunks, layout, budget_tokens
        self._signals = index.signals(question)
        self.scores = total(self._signals)
        self.kept: dict[int, Ruling] = {}
        self._barred = self._superseded()
        self._texts: dict[str, int] = {}
        self._corrections: dict[int, list[int]] = {}
        self._spent = self._room = 0

    def decide(self, pinned: Mapping[int, str], newest: Sequence[int], wanted: Sequence[str]) -> Refused | None:
        """`newest` holds the latest turns, last first; `wanted` holds words that the model asked for."""
        for at, reason in {**self._marked(), **pinned}.items():
            self._keep(at, (Disposition.INCLUDED_MANDATORY, reason))
        mandatory = len(self.kept)
        self._spent = self._layout.measure(sorted(self.kept))
        self._room = self._budget - self._spent
        if self._room < 0:
            return Refused(f"mandatory text alone takes {self._spent:,} tokens, over the budget of {self._budget:,}")

        ranked = sorted(range(len(self._chunks)), key=self.scores.__getitem__, reverse=True)
        corrected = self._link_corrections()
        for words in wanted:
            ruling = Disposition.INCLUDED_RELEVANT, f"asked for: {words}"
            self._fill(self._holding(words), ruling, _WANTED_SHARE / len(wanted))
        self._fill([at for at in ranked if self._chunks[at].is_rule or at in corrected], None, _INFERRED_SHARE)
        # "Shorten that" means nothing without the last reply, so it may take any room.
        latest = Disposition.INCLUDED_MANDATORY, "one of the newest turns"
        self._fill(newest[:1], latest, 1)
        self._fill(newest[1:], latest, _NEWEST_SHARE)
        self._fill(ranked, (Disposition.INCLUDED_RELEVANT, "ranked within the budget"), 1)
        self._trim(mandatory)
        return None

    def parts(self, at: int) -> dict[str, float]:
        return {name: WEIGHTS[name] * signal[at] for name, signal in self._signals.items() if signal[at]}

    def ruling(self, at: int) -> Ruling:
        chunk = self._chunks[at]
        if ruling := self.kept.get(at) or self._barred.get(at):
            return ruling
        if self._repeats(at):
            return Disposition.OMITTED_DUPLICATE, f"same words as chunk {self._texts[self._wording(at)]}"
        if self._signals["match"][at]:
            if self._layout.costs[at] > self._room:
                return Disposition.REFERENCED_NOT_INLINE, "matches, but exceeds all the room; a gap names its lines"
            return Disposition.REQUIRES_EXPANSION, "matches the task, but better chunks filled the budget"
        if chunk.role is Role.TOOL:
            return Disposition.OMITTED_REGENERABLE, "tool traffic that shares no term with the task"
        return Disposition.OMITTED_LOW_RELEVANCE, "shares no term with the task"

    def _superseded(self) -> dict[int, Ruling]:
        barred: dict[int, Ruling] = {}
        replaced: dict[str, int] = {}
        markers = [(at, chunk.marker) for at, chunk in enumerate(self._chunks) if chunk.marker]
        for at, marker in reversed(markers):
            if marker.kind == "SUPERSEDES":
                replaced[marker.content] = at
            elif marker.content in replaced:
                barred[at] = Disposition.OMITTED_SUPERSEDED, f"superseded by chunk {replaced[marker.content]}"
                barred[replaced[marker.content]] = Disposition.OMITTED_SUPERSEDED, "quotes a superseded record"
            elif marker.tags & {"SUPERSEDED", "EXPIRED"}:
                barred[at] = Disposition.OMITTED_SUPERSEDED, "marked as no longer in force"
            elif "DISPOSABLE" in marker.tags:
                barred[at] = Disposition.OMITTED_REGENERABLE, "marked as disposable"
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

    def _link_corrections(self) -> set[int]:
        """Ties each correction to the user's previous words and to the earlier chunk most like it."""
        corrected, previous = set(), None
        for at, chunk in enumerate(self._chunks):
            if chunk.is_correction and at not in self._barred:
                likeness: Counter[int] = Counter()
                for term in chunk.terms:
                    if len(places := self._index.holders[term]) <= _RARE_HOLDERS:
                        likeness.update(
                            [place for place in places if place < at and self._chunks[place].role is Role.USER]
                        )
                targets = [place for place, _ in likeness.most_common(1)] + ([] if previous is None else [previous])
                for target in dict.fromkeys(targets):
                    self._corrections.setdefault(target, []).append(at)
                corrected.update([at, *targets])
            if chunk.role is Role.USER:
                previous = at
        return corrected

    def _holding(self, words: str) -> list[int]:
        """The chunks that match the words, best first, each with the one that follows it."""
        match = self._index.match(self._index.query(terms(words)))
        found = sorted((at for at, score in enumerate(match) if score), key=lambda at: (-match[at], -self.scores[at]))
        return [near for at in found for near in range(at, min(at + 1 + self._chunks[at].asks, len(match)))]

    def _wording(self, at: int) -> str:
        return " ".join(self._chunks[at].text.split())

    def _repeats(self, at: int) -> bool:
        chunk = self._chunks[at]
        if chunk.length < _SHORTEST_DUPLICATE_TERMS or (twin := self._texts.get(self._wording(at))) is None:
            return False
        # A rule said again may overturn what was said in between, so the later one is no mere repeat.
        return twin in self.kept and not (twin < at and (chunk.is_rule or chunk.is_correction))

    def _keep(self, at: int, ruling: Ruling) -> None:
        self.kept[at] = ruling
        self._texts[self._wording(at)] = at

    def _fill(self, candidates: Iterable[int], ruling: Ruling | None, share: float) -> None:
        limit = min(self._budget, self._spent + int(share * self._room))
        costs, gap, kept = self._layout.costs, self._layout.gap_tokens, self.kept
        for at in candidates:
            if self._spent + costs[at] - gap > limit or at in kept or at in self._barred:
                continue
            group = self._with_corrections(at, limit - self._spent)
            # A chunk splits a gap in two, shortens one, or closes one.
            cost = sum([costs[each] + gap * (1 - (each - 1 in kept) - (each + 1 in kept)) for each in group])
            if self._spent + cost <= limit and not self._repeats(at):
                self._spent += cost
                # Corrections go in first, so trimming never leaves a stale statement without its correction.
                for each in sorted(group, reverse=True):
                    self._keep(each, ruling or self._inferred(each))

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
        reason = "a correction" if chunk.is_correction else "a standing rule" if chunk.is_rule else "later corrected"
        return Disposition.INCLUDED_MANDATORY, reason

    def _trim(self, mandatory: int) -> None:
        """Costs are close but not exact, so the last chunks to go in leave until the real size fits."""
        while (excess := self._layout.measure(sorted(self.kept)) - self._budget) > 0:
            while excess > 0 and len(self.kept) > mandatory:
                excess -= self._layout.costs[self.kept.popitem()[0]]
