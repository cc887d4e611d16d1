"""Renders the state as PCSF. A layer for which the conversation gives nothing stays empty."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from anyascii import anyascii

from capsule.budget import by_importance
from capsule.passages import clip, one_line
from capsule.pcsf.syntax import CAPS, MAX_CHARS, UNSTATED, Entry, Pcsf
from capsule.records import Kind, Record, State, Status, Voice
from capsule.render import split_path
from capsule.wording import split_reason

_NOT_ASCII = re.compile(r"[^ -~]")
_MARKUP = re.compile(r"^#+ |\*\*(?=\w)|(?<=[\w:])\*\*", re.MULTILINE)
_SCALES = (3, 2, 1.4, 1)  # Entries are as long as they can be without crowding one out.
_L1_TYPES = (Kind.CONSTRAINT, Kind.CORRECTION, Kind.DECISION, Kind.FINDING)


def _ascii(found: re.Match[str]) -> str:
    char = found[0]
    is_silent = unicodedata.category(char) in ("Mn", "Cf")
    return anyascii(char) if char > "\x9f" and (is_silent or anyascii(char)) else f"U+{ord(char):04X}"


def _field(text: str, limit: float) -> str:
    plain = _NOT_ASCII.sub(_ascii, one_line(_MARKUP.sub("", text)))
    return clip(one_line(plain.replace("|", "(pipe)")), int(limit)) or UNSTATED


def _entry(record: Record, by_id: dict[str, Record], scale: float) -> Entry | None:
    def field(text: str, limit: int) -> str:
        return _field(text, limit * scale)

    claim, reason = split_reason(record.text)
    outcome = record.quotes[1].text if record.quotes[1:] else ""
    if record.status is Status.SUPERSEDED:
        successor = by_id.get(record.superseded_by or "")
        return Entry(2, (field(claim, 110), "superseded", field(successor.text if successor else "", 70)))
    if record.kind in _L1_TYPES:
        fact, reason = (record.text, f"the user answered: {outcome}") if outcome else (claim, reason)
        return Entry(1, (record.kind.upper(), field(fact, 200 if record.mandatory else 130), field(reason, 70)))
    match record.kind:
        case Kind.DEAD_END | Kind.FAILURE if record.status is Status.ACTIVE:
            if record.kind is Kind.DEAD_END and record.quotes[0].voice is Voice.CALL:
                outcome = f"refused by the user. {outcome}"
            return Entry(2, (field(record.text if outcome else claim, 80), field(outcome or reason, 80), UNSTATED))
        case Kind.PROGRESS if record.mandatory:
            return Entry(3, ("LAST_SAID", field(record.text, 180)))
        case Kind.REQUEST if record.mandatory:
            return Entry(3, ("LAST_ASKED", field(record.text, 140)))
        case Kind.PREFERENCE:
            return Entry(4, ("PREFERENCE", field(record.text, 100)))
        case Kind.TODO if record.status is not Status.DONE:
            return Entry(5, ("TODO", field(record.text, 80), "HIGH" if record.status is Status.STARTED else "MED"))
        case Kind.QUESTION:
            return Entry(5, ("QUESTION", field(record.text, 120), "HIGH"))
        case Kind.NEXT if record.quotes[0].voice is Voice.USER:
            return Entry(5, ("NEXT", field(record.text, 160), "HIGH"))
    return None


def _candidates(state: State, scale: float) -> Iterator[tuple[int, Entry]]:
    """Entries with their place in the conversation, the most important first."""
    by_id = {record.id: record for record in state.records}
    places = {key: at for at, key in enumerate(by_id)}
    unanswered = {record.message for record in state.records if record.kind is Kind.NEXT}
    # Where the work stands comes before a long to-do list.
    first = sorted((record for record in state.records if record.mandatory), key=lambda each: each.kind is Kind.TODO)
    files = [each for each in reversed(state.records) if each.kind is Kind.FILE and each.status is Status.ACTIVE]
    for record in first:
        is_repeat = record.kind is Kind.REQUEST and record.message in unanswered
        if not is_repeat and (entry := _entry(record, by_id, scale)):
            yield places[record.id], entry
    if files:
        names = dict.fromkeys(split_path(record.text)[1] for record in files)
        yield len(places), Entry(3, ("FILES_CHANGED", _field(", ".join(names), 100 * scale)))
    for record in by_importance([record for record in state.records if not record.mandatory]):
        if entry := _entry(record, by_id, scale):
            yield places[record.id], entry


def create(state: State) -> tuple[Pcsf, int]:
    """A stamped capsule, and how many entries had no room in it."""
    for scale in _SCALES:
        capsule, left_out = _filled(state, scale)
        if not left_out:
            break
    return capsule, left_out


def _filled(state: State, scale: float) -> tuple[Pcsf, int]:
    goal = next((record.text for record in state.records if record.kind is Kind.GOAL), "")
    capsule = Pcsf(_field(goal, 240 * scale), stamped=True)
    kept: list[tuple[int, Entry]] = []
    left_out, room = 0, MAX_CHARS
    for place, entry in _candidates(state, scale):
        if entry in capsule.entries or (entry.layer == 1 and entry.fields[1] in capsule.seed):
            continue
        if left_out and scale != _SCALES[-1]:
            break
        if len(str(entry)) > room:
            left_out += 1
            continue
        ordered = sorted([*kept, (place, entry)], key=lambda pair: (pair[1].layer, pair[0]))
        larger = replace(capsule, entries=tuple(each for _, each in ordered))
        if len(str(larger)) <= MAX_CHARS and len(larger.layer(entry.layer)) <= CAPS[entry.layer]:
            capsule, kept, room = larger, ordered, MAX_CHARS - len(str(larger))
        else:
            left_out += 1
    return capsule, left_out
