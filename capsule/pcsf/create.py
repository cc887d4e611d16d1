"""Renders the state as PCSF. A layer for which the conversation gives nothing stays empty."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from anyascii import anyascii

from capsule.budget import by_importance
from capsule.passages import clip, one_line
from capsule.pcsf.syntax import CAPS, MAX_CHARS, UNSTATED, Entry, Pcsf
from capsule.records import DIALOGUE, Kind, Record, State, Status, Voice
from capsule.render import split_path
from capsule.wording import split_reason

_NOT_ASCII = re.compile(r"[^ -~]")
_MARKUP = re.compile(r"^#+ |\*\*(?=\w)|(?<=[\w:])\*\*", re.MULTILINE)
_SCALES = (3, 2, 1.4, 1)  # Entries are as long as they can be without crowding one out.
_L1_KINDS = (Kind.CONSTRAINT, Kind.CORRECTION, Kind.DECISION, Kind.FINDING)
_FILLER_CHARS = 240
_SHORTEST_FILLER = 40


@dataclass(frozen=True)
class _Placed:
    entry: Entry
    place: int
    """In the conversation."""


def _ascii(found: re.Match[str]) -> str:
    char = found[0]
    is_silent = unicodedata.category(char) in ("Mn", "Cf")
    return anyascii(char) if char > "\x9f" and (is_silent or anyascii(char)) else f"U+{ord(char):04X}"


def _field(text: str, chars: float) -> str:
    plain = _NOT_ASCII.sub(_ascii, one_line(_MARKUP.sub("", text)))
    return clip(one_line(plain.replace("|", "(pipe)")), int(chars)) or UNSTATED


def _fact_and_reason(record: Record) -> tuple[str, str]:
    if len(record.quotes) < 2:
        return split_reason(record.text)
    if record.kind is Kind.CORRECTION:
        return record.text, f"in reply to: {record.quotes[1].text}"
    return record.text, f"the user answered: {record.quotes[1].text}"


def _option_and_reason(record: Record) -> tuple[str, str]:
    outcome = record.quotes[1].text if len(record.quotes) > 1 else ""
    if record.kind is Kind.DEAD_END and record.voice is Voice.CALL:
        return record.text, f"refused by the user. {outcome}"
    return (record.text, outcome) if outcome else split_reason(record.text)


def _entry(record: Record, by_id: dict[str, Record], scale: float) -> Entry | None:
    def field(text: str, chars: int) -> str:
        return _field(text, chars * scale)

    if record.status is Status.SUPERSEDED:
        successor = by_id.get(record.superseded_by or "")
        lesson = successor.text if successor else ""
        return Entry(2, (field(split_reason(record.text)[0], 110), "superseded", field(lesson, 70)))
    if record.kind in _L1_KINDS:
        fact, reason = _fact_and_reason(record)
        return Entry(1, (record.kind.upper(), field(fact, 200 if record.mandatory else 130), field(reason, 70)))
    match record.kind:
        case Kind.PLAN if record.mandatory and record.status is Status.ACTIVE:
            return Entry(1, ("PLAN", field(record.text, 130), "approved by the user"))
        case Kind.DEAD_END | Kind.FAILURE if record.status is Status.ACTIVE:
            option, reason = _option_and_reason(record)
            return Entry(2, (field(option, 80), field(reason, 80), UNSTATED))
        case Kind.GIT if record.mandatory:
            return Entry(3, ("GIT", field(record.text, 80)))
        case Kind.PROGRESS if record.mandatory:
            return Entry(3, ("LAST_SAID", field(record.text, 180)))
        case Kind.REQUEST if record.mandatory:
            return Entry(3, ("LAST_ASKED", field(record.text, 140)))
        case Kind.FIRST_REQUEST:
            return Entry(3, ("FIRST_ASKED", field(record.text, 120)))
        case Kind.PREFERENCE:
            return Entry(4, ("PREFERENCE", field(record.text, 100)))
        case Kind.TODO if record.status is not Status.DONE:
            return Entry(5, ("TODO", field(record.text, 80), "HIGH" if record.status is Status.STARTED else "MED"))
        case Kind.QUESTION:
            return Entry(5, ("QUESTION", field(record.text, 120), "HIGH"))
        case Kind.NEXT if record.voice is Voice.USER:
            return Entry(5, ("NEXT", field(record.text, 160), "HIGH"))
    return None


def _candidates(state: State, goal: Record | None, scale: float) -> Iterator[_Placed]:
    """The most important first."""
    by_id = {record.id: record for record in state.records}
    places = {key: at for at, key in enumerate(by_id)}
    stated_elsewhere = {record.message for record in state.records if record.kind is Kind.NEXT or record is goal}
    # Where the work stands comes before a long to-do list.
    mandatory = sorted((each for each in state.records if each.mandatory), key=lambda each: each.kind is Kind.TODO)
    for record in mandatory:
        is_repeat = record.kind is Kind.REQUEST and record.message in stated_elsewhere
        if not is_repeat and (entry := _entry(record, by_id, scale)):
            yield _Placed(entry, places[record.id])
    files = [each for each in reversed(state.records) if each.kind is Kind.FILE and each.status is Status.ACTIVE]
    if files:
        names = dict.fromkeys(split_path(record.text)[1] for record in files)
        yield _Placed(Entry(3, ("FILES_CHANGED", _field(", ".join(names), 100 * scale))), len(places))
    for record in by_importance([record for record in state.records if not record.mandatory]):
        if entry := _entry(record, by_id, scale):
            yield _Placed(entry, places[record.id])


def create(state: State) -> tuple[Pcsf, int]:
    """A stamped capsule, and how many entries had no room in it."""
    goal = next((record for record in state.records if record.kind is Kind.GOAL), None)
    for scale in _SCALES:
        blank = Pcsf(_field(goal.text if goal else "", 240 * scale), stamped=True)
        kept, left_out = _fitting(blank, list(_candidates(state, goal, scale)))
        if not left_out:
            break
    capsule = _holding(blank, kept)
    capsule, left_out = _with_overflow(capsule, left_out)
    return _with_dialogue(capsule, state), len(left_out)


def _holding(blank: Pcsf, kept: Sequence[_Placed]) -> Pcsf:
    ordered = sorted(kept, key=lambda each: (each.entry.layer, each.place))
    return replace(blank, entries=tuple(each.entry for each in ordered))


def _is_within_limits(capsule: Pcsf) -> bool:
    return len(str(capsule)) <= MAX_CHARS and all(len(capsule.layer(layer)) <= cap for layer, cap in CAPS.items())


def _fitting(blank: Pcsf, candidates: Sequence[_Placed]) -> tuple[list[_Placed], list[Entry]]:
    """The candidates that fit, and the entries that do not."""
    kept: list[_Placed] = []
    left_out: list[Entry] = []
    seen: set[Entry] = set()
    room = MAX_CHARS
    for candidate in candidates:
        entry = candidate.entry
        if entry in seen:
            continue
        seen.add(entry)
        if entry.layer == 1 and entry.fields[1] in blank.seed and entry.fields[2] == UNSTATED:
            continue
        if len(str(entry)) <= room and _is_within_limits(larger := _holding(blank, [*kept, candidate])):
            kept.append(candidate)
            room = MAX_CHARS - len(str(larger))
        else:
            left_out.append(entry)
    return kept, left_out


def _with_overflow(capsule: Pcsf, left_out: Sequence[Entry]) -> tuple[Pcsf, list[Entry]]:
    """While characters are free, a fact or task that is over its layer's cap joins the last entry of its type."""
    still_out = []
    for entry in left_out:
        entries = list(capsule.entries)
        hosts = [at for at, each in enumerate(entries) if entry.layer in (1, 5) and _is_same_sort(each, entry)]
        if hosts:
            type_, text, last = entries[hosts[-1]].fields
            entries[hosts[-1]] = Entry(entry.layer, (type_, f"{text}; {entry.fields[1]}", last))
        joined = replace(capsule, entries=tuple(entries))
        if hosts and _is_within_limits(joined):
            capsule = joined
        else:
            still_out.append(entry)
    return capsule, still_out


def _is_same_sort(one: Entry, other: Entry) -> bool:
    """They differ only in their fact or description."""
    return one.layer == other.layer and (one.fields[0], one.fields[2]) == (other.fields[0], other.fields[2])


def _with_dialogue(capsule: Pcsf, state: State) -> Pcsf:
    """Free room goes to what was said, newest first: wording alone does not find every decision and task."""
    said = [each for each in state.records if each.kind in DIALOGUE and not each.mandatory]
    overruled = {each.message for each in state.records if each.status is Status.SUPERSEDED}
    for type_, voice in (("USER_SAID", Voice.USER), ("ASSISTANT_SAID", Voice.ASSISTANT)):
        texts: list[str] = []
        filled = capsule
        for record in reversed([each for each in said if each.voice is voice and each.message not in overruled]):
            room = MAX_CHARS - len(str(filled)) - len(f"[L3]\n{type_}: \n")
            if room < _SHORTEST_FILLER:
                break
            text = _field(record.text, min(room, _FILLER_CHARS))
            if text in str(filled):
                continue
            texts.insert(0, text)
            entries = sorted([*capsule.entries, Entry(3, (type_, " / ".join(texts)))], key=lambda each: each.layer)
            if _is_within_limits(larger := replace(capsule, entries=tuple(entries))):
                filled = larger
        capsule = filled
    return capsule
