"""What a token budget holds: which records, and how much of each long one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from capsule.logs import without_routine_log
from capsule.passages import clip, one_line, without_blank_lines
from capsule.records import DIALOGUE, EXCERPTS, Kind, Record, Status, Voice
from capsule.render import HEADINGS, entry, section_of, split_path
from cortex.agents.tags import GAP
from cortex.folding.answers import abridged, opening
from cortex.text.sentences import split_sentences
from cortex.text.tokens import estimate_tokens

_SCRATCH = re.compile(r"/tmp/|/private/tmp/|/var/folders/|.*\\AppData\\Local\\Temp\\")
_SHORT_REMARK_CHARS = 45
_SHORT_REQUEST_CHARS = 200
_LEAST_ENTRY_TOKENS = 6
_HEADING = re.compile(r"^#{1,4} ", re.MULTILINE)
_SUBJECT_TOKENS = 25
_MANDATORY_TOKENS = 150
_CUT_TOKENS = 20  # A cut costs its marks and a pointer.
_WHOLE = 1_000_000
# Where a conversation stopped in the middle of its work, what was found since the last request is what to go on with.
_OF_OPEN_WORK = (Kind.PROGRESS, Kind.REPORT, Kind.FAILURE)
_OPEN_WORK_FACTOR = 3


@dataclass(frozen=True)
class _Worth:
    by_size: dict[int, float]
    """What a kind's newest record is worth at each size, in tokens, that it may be cut to."""
    halves_after: float
    """A record with this many newer ones of its kind is worth half of that."""


_WORTH = {
    Kind.GOAL: _Worth({250: 100, 600: 12, 1_500: 5, 4_000: 2}, halves_after=10),
    Kind.NEXT: _Worth({150: 100}, halves_after=1),
    Kind.FIRST_REQUEST: _Worth({120: 100, 400: 8, 1_200: 3}, halves_after=1),
    Kind.PLAN: _Worth({250: 20, 700: 9, 2_000: 3}, halves_after=1),
    Kind.BACKGROUND: _Worth({300: 16, 800: 6, 2_500: 2.5}, halves_after=1),
    Kind.GIT: _Worth({_WHOLE: 30}, halves_after=5),
    Kind.CONSTRAINT: _Worth({_WHOLE: 30}, halves_after=5),
    Kind.CORRECTION: _Worth({_WHOLE: 20}, halves_after=3),
    Kind.PREFERENCE: _Worth({_WHOLE: 20}, halves_after=5),
    Kind.REQUEST: _Worth({80: 30, 250: 6, 1_000: 1.5}, halves_after=6),
    Kind.PROGRESS: _Worth({300: 18, 900: 9, 2_500: 3}, halves_after=8),
    Kind.REMARK: _Worth({100: 10, 250: 5}, halves_after=30),
    Kind.REPORT: _Worth({400: 3.5, 1_200: 1.2}, halves_after=3),
    Kind.DECISION: _Worth({_WHOLE: 12}, halves_after=5),
    Kind.DEAD_END: _Worth({_WHOLE: 12}, halves_after=4),
    Kind.FINDING: _Worth({_WHOLE: 9}, halves_after=5),
    Kind.FAILURE: _Worth({_WHOLE: 12}, halves_after=2),
    Kind.COMMAND: _Worth({20: 10, _WHOLE: 2}, halves_after=1),
    Kind.COMMIT: _Worth({_SUBJECT_TOKENS: 16, 150: 8, 400: 3}, halves_after=6),
    Kind.FILE: _Worth({_WHOLE: 24}, halves_after=8),
    Kind.CHANGE: _Worth({80: 4, _WHOLE: 1.5}, halves_after=8),
    Kind.TODO: _Worth({_WHOLE: 14}, halves_after=6),
    Kind.QUESTION: _Worth({_WHOLE: 10}, halves_after=2),
}


@dataclass(frozen=True)
class _Offer:
    record: Record
    tokens: int
    worth: float


def _discount(record: Record) -> float:
    if record.status is Status.DELETED or _SCRATCH.match(record.text):
        return 0.3
    if record.kind is Kind.FAILURE and record.status is not Status.ACTIVE:
        return 0.6
    if record.status is Status.DONE and record.kind is not Kind.NEXT:
        return 0.3
    if record.kind is Kind.PLAN and not record.mandatory:
        return 0.5
    if record.kind is Kind.REMARK:
        only_announces = record.text.endswith(":") and len(split_sentences(record.text)) == 1
        return 0.3 if only_announces or len(record.text) < _SHORT_REMARK_CHARS else 1
    is_users_decision = record.kind is Kind.DECISION and record.quotes[-1].voice is not Voice.ASSISTANT
    return 2 if is_users_decision else 1


def _offers(records: Sequence[Record]) -> list[_Offer]:
    """Each record at each of its sizes, the most valuable first."""
    newer: Counter[Kind] = Counter()
    offers = []
    is_under_way = any(record.kind is Kind.NEXT and record.status is Status.STARTED for record in records)
    last_request = max((record.message for record in records if record.kind is Kind.GOAL), default=0)
    for record in reversed(records):
        worth = _WORTH[record.kind]
        share = _discount(record) / (1 + newer[record.kind] / worth.halves_after)
        if is_under_way and record.kind in _OF_OPEN_WORK and record.message > last_request:
            share *= _OPEN_WORK_FACTOR
        newer[record.kind] += 1
        offers += [_Offer(record, tokens, value * share) for tokens, value in worth.by_size.items()]
    return sorted(offers, key=lambda offer: -offer.worth)


def by_importance(records: Sequence[Record]) -> list[Record]:
    return list({offer.record.id: offer.record for offer in _offers(records)}.values())


def _excerpt(record: Record, tokens: int) -> str:
    text = record.quotes[0].text
    size = estimate_tokens(text)
    if size <= tokens + _CUT_TOKENS or record.kind not in EXCERPTS:
        return text
    if record.kind is Kind.COMMIT and tokens == _SUBJECT_TOKENS and "\n" in text:
        return f"{opening(text.splitlines()[0], tokens)} {GAP}"
    if record.kind in (Kind.REMARK, Kind.COMMIT):
        return opening(text, tokens)
    if record.kind in (Kind.PROGRESS, Kind.REPORT):
        return abridged(text, tokens)
    if record.kind is Kind.REQUEST and not record.mandatory:
        text = without_routine_log(text)
        size = estimate_tokens(text)
        if size <= tokens + _CUT_TOKENS:
            return text
    if not _HEADING.search(text):
        return clip(text, len(text) * tokens // size)
    # A plan or a summary says first what it is for, and then its outline matters most.
    start = opening(text, tokens // 2).removesuffix(GAP).rstrip()
    rest = abridged(text[len(start) :], tokens // 2)
    return f"{start}\n{rest}"


def _cut(record: Record, tokens: int) -> Record:
    if not record.quotes:
        return record
    first, *others = record.quotes
    if record.kind in (Kind.CHANGE, Kind.COMMAND):
        sizes = accumulate(estimate_tokens(quote.text) for quote in others)
        others = [quote for quote, size in zip(others, sizes, strict=True) if size <= tokens]
    quotes = [replace(first, text=_excerpt(record, tokens)), *others]
    return replace(record, quotes=tuple(replace(quote, text=without_blank_lines(quote.text)) for quote in quotes))


def shortest(record: Record) -> Record:
    return _cut(record, min(_MANDATORY_TOKENS, *_WORTH[record.kind].by_size))


def without_repeats(records: Sequence[Record]) -> list[Record]:
    """A message that is a record of its own kind need not stand in the dialogue as well.

    A short request in its middle stays, as the answers around it would make no sense without it.
    """
    specific = {(each.message, one_line(each.text)): each for each in records if each.kind not in DIALOGUE}
    ends = {each.message for each in records if each.kind in (Kind.FIRST_REQUEST, Kind.NEXT)}
    kept = []
    for record in records:
        other = specific.get((record.message, one_line(record.text))) if record.kind in DIALOGUE else None
        is_at_an_end = record.message in ends
        if other is None or (record.mandatory and not other.mandatory):
            kept.append(record)
        elif record.kind is Kind.REQUEST and len(record.text) <= _SHORT_REQUEST_CHARS and not is_at_an_end:
            kept.append(replace(record, mandatory=False))
    return kept


def _charges(record: Record) -> dict[str, int]:
    """The tokens of each piece of text that the record needs. Records may share a heading or a folder."""
    heading = HEADINGS[section_of(record)]
    charges = {heading: estimate_tokens(heading) + 3}
    if record.kind is Kind.FILE:
        folder, name = split_path(record.text)
        return charges | {folder: estimate_tokens(folder) + 2, record.id: estimate_tokens(name) + 1}
    return charges | {record.id: estimate_tokens(entry(record)) + 1}


def affordable(records: Sequence[Record], room: int) -> Iterator[Record]:
    """What `room` tokens add to the mandatory records at their shortest, the most valuable first.

    A record may come again in a longer form, which costs only the difference.
    """
    by_id = {record.id: record for record in records}
    paid: dict[str, int] = {}
    for record in records:
        if record.mandatory:
            paid |= _charges(shortest(record))
    settled: set[str] = set()  # Records that are whole, or that had no room.
    for offer in _offers(records):
        record = offer.record
        if room < _LEAST_ENTRY_TOKENS:
            return
        if record.id in settled:
            continue
        taken = [_cut(record, offer.tokens)]
        # What superseded a record comes with it, or the reader learns only what no longer holds.
        successor = by_id.get(record.superseded_by or "")
        if successor and successor.id not in paid:
            taken.insert(0, shortest(successor))
        due = {key: tokens for each in taken for key, tokens in _charges(each).items()}
        cost = sum(tokens - paid.get(key, 0) for key, tokens in due.items())
        if cost > room or taken[-1] == _cut(record, _WHOLE):
            settled.add(record.id)
        if cost <= room:
            room -= cost
            paid |= due
            yield from taken
