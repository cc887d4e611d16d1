"""Which statements a later one overrules. Only a person can overrule what a person said."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from capsule.records import Exactness, Kind, Record, Status, Voice
from capsule.wording import REPLACED, is_standing, plain, split_reason, terms
from cortex.agents.tags import GAP

_LOOK_BACK = 200
_REVISABLE = (Kind.DECISION, Kind.CONSTRAINT, Kind.CORRECTION, Kind.PREFERENCE)
_VALUE = re.compile(
    r"\d[\d,.]*[a-z]{0,3}|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|january|february|march|april|june|july|august|september|october|november|december"
)
_CLAUSE_END = re.compile(r"[,;]\s+|\s(?:and|but)\s+")
_UNIT = re.compile(r"(?<=\d) [^\W\d]+")
_REVISING_WORDS = terms("now only really new was has have been changed correction oh thought second scratch down up")


@dataclass(frozen=True)
class _Claim:
    kept: set[str]
    """The terms of what it chooses."""
    dropped: list[set[str]]
    """The terms of each thing that it names as replaced."""
    subject: set[str]
    """What its figures and dates are of, less their units."""

    @classmethod
    def of(cls, record: Record) -> "_Claim":
        claim = split_reason(record.text)[0]
        # A thousands separator must not end what is replaced.
        claim = re.sub(r"(?<=\d),(?=\d{3})", "", claim)
        chosen = REPLACED.sub("", claim)
        dropped = [named for named in map(terms, REPLACED.findall(claim)) if named]
        with_values = [clause for clause in _CLAUSE_END.split(chosen) if _values(terms(clause))]
        about = terms(_UNIT.sub("", " ".join(with_values)))
        return cls(terms(chosen), dropped, about - _values(about) - _REVISING_WORDS)


def _values(words: set[str]) -> set[str]:
    return {word.replace(",", "") for word in words if _VALUE.fullmatch(word)}


def with_supersessions(records: Sequence[Record]) -> list[Record]:
    """Marks each choice that a later one names as dropped, or restates with another value."""
    settled = list(records)
    claims: list[tuple[int, _Claim]] = []
    remainders: list[Record] = []
    for at, new in enumerate(records):
        is_answered_offer = new.kind is Kind.DECISION and len(new.quotes) > 1  # It may name what was turned down.
        if new.kind not in _REVISABLE or is_answered_offer:
            continue
        claim = _Claim.of(new)
        mentioned = claim.kept.union(*claim.dropped)
        for earlier, old_claim in claims[-_LOOK_BACK:]:
            old = settled[earlier]
            if mentioned.isdisjoint(old_claim.kept) or not _may_overrule(new, old):
                continue
            if clause := _clause_with_old_value(new, claim, old):
                remainders += _remainder(old, clause)
                settled[earlier] = superseded(_with_text(old, clause), new)
                settled[at] = replace(settled[at], mandatory=settled[at].mandatory or old.mandatory)
            elif _replaces(new, claim, old, old_claim):
                settled[earlier] = superseded(old, new)
        claims.append((at, claim))
    return settled + remainders


def _may_overrule(new: Record, old: Record) -> bool:
    has_authority = new.voice is Voice.USER or old.voice is not Voice.USER
    return has_authority and old.status is Status.ACTIVE and old.message < new.message


def _clause_with_old_value(new: Record, claim: _Claim, old: Record) -> str:
    """The part of the old statement that gives another figure or date for the same thing."""
    new_values = _values(claim.kept)
    is_revision = new.kind is Kind.CORRECTION or (new.kind is Kind.CONSTRAINT and " is " in plain(new.text))
    if not new_values or not is_revision:
        return ""
    named_values = _values(set[str]().union(*claim.dropped))
    for clause in _CLAUSE_END.split(old.text):
        words = terms(clause)
        old_values = _values(words)
        is_same_subject = bool(claim.subject) and claim.subject <= words
        if old_values and not new_values <= old_values and (is_same_subject or named_values & old_values):
            return clause
    return ""


def _remainder(old: Record, clause: str) -> list[Record]:
    """The rest of a sentence still holds when one of its clauses is overruled."""
    rest = old.text.replace(clause, GAP, 1)
    if not terms(rest) - _REVISING_WORDS:
        return []
    return [replace(_with_text(old, rest), mandatory=old.mandatory and is_standing(rest))]


def _with_text(record: Record, text: str) -> Record:
    return replace(record, quotes=(replace(record.quotes[0], text=text), *record.quotes[1:]))


def _replaces(new: Record, claim: _Claim, old: Record, old_claim: _Claim) -> bool:
    # "Never use X" and "drop X" agree, so naming a thing does not lift a rule about it.
    if old.kind is not Kind.CONSTRAINT and any(named <= old_claim.kept for named in claim.dropped):
        return True
    if new.kind is not Kind.CORRECTION or old.mandatory or (_values(claim.kept) and _values(old_claim.kept)):
        return False
    shared = claim.kept & old_claim.kept
    is_mostly_the_same = 2 * len(shared) >= max(len(claim.kept), len(old_claim.kept))
    return is_mostly_the_same and shared < claim.kept and shared < old_claim.kept


def superseded(old: Record, new: Record) -> Record:
    return replace(old, status=Status.SUPERSEDED, superseded_by=new.id, exactness=Exactness.DISPOSABLE, mandatory=False)
