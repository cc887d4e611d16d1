"""The continuation capsule: as much of the state as a token budget holds. Mandatory records are never dropped."""

import hashlib
import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from archive.pointer import encode, pointer_to
from capsule.passages import Source, clip, one_line
from capsule.records import NARRATIVE, CapsuleError, Kind, Record, State, Status, Voice
from capsule.render import continuation_prompt, entry, split_path
from cortex.text.names import names_in
from cortex.text.tokens import estimate_tokens

_RECORDS_SHARE = 0.55  # Of the budget; names take the rest, and each takes what the other leaves.
_HEADING_TOKENS = 8
_BRIEF_CHARS = {Kind.GOAL: 900, Kind.BACKGROUND: 1_200, Kind.REQUEST: 300, Kind.PROGRESS: 300, Kind.NEXT: 600}
_SCRATCH = ("/tmp/", "/private/tmp/", "/var/folders/")
# A kind's newest record is worth its weight, its second newest half of that, and so on.
_WEIGHTS = {
    Kind.BACKGROUND: 10.0,
    Kind.CONSTRAINT: 12.0,
    Kind.CORRECTION: 10.0,
    Kind.PREFERENCE: 8.0,
    Kind.FILE: 16.0,
    Kind.DECISION: 6.0,
    Kind.REQUEST: 6.0,
    Kind.DEAD_END: 4.0,
    Kind.PROGRESS: 4.0,
    Kind.FINDING: 3.0,
    Kind.FAILURE: 3.0,
    Kind.TODO: 3.0,
    Kind.QUESTION: 3.0,
}


@dataclass(frozen=True, kw_only=True)
class Capsule:
    schema_version: Literal[1] = 1
    id: str = ""
    """A hash of everything else."""
    source_hash: str
    source_messages: int
    index: str
    """Points to the list of all messages with their pointers."""
    budget_tokens: int
    secrets_masked: bool
    model: str | None
    records: tuple[Record, ...] = ()
    names: tuple[str, ...] = ()
    known_omissions: tuple[str, ...] = ()
    behavioural_equivalence: Literal["UNMEASURED"] = "UNMEASURED"

    @property
    def prompt(self) -> str:
        return continuation_prompt(self.records, self.names, self.known_omissions, self.index)

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.prompt)

    def to_json(self) -> str:
        data: dict[str, Any] = msgspec.to_builtins(self)
        data["records"] = [{"id": each.id} | fields for each, fields in zip(self.records, data["records"], strict=True)]
        return json.dumps(data, indent=2, sort_keys=True) + "\n"

    def sealed(self) -> "Capsule":
        return replace(self, id="cap_" + hashlib.sha256(replace(self, id="").to_json().encode()).hexdigest()[:16])


@dataclass(frozen=True)
class Refusal:
    needed_tokens: int
    budget_tokens: int


def parse(text: str) -> Capsule:
    try:
        capsule = msgspec.convert(json.loads(text), Capsule)
    except (ValueError, RecursionError) as error:
        raise CapsuleError(f"not a continuation capsule of version 1: {error}") from error
    if not all(record.quotes or record.summary for record in capsule.records):
        raise CapsuleError("not a continuation capsule of version 1: a record is empty")
    return capsule


def source_hash(source: Source) -> str:
    listing = "".join(f"{each.message} {len(each.original)} {each.original}" for each in source.passages)
    return hashlib.sha256(encode(listing)).hexdigest()


def by_importance(records: Sequence[Record]) -> list[Record]:
    ranks: Counter[Kind] = Counter()
    worth = {}
    for record in reversed(records):
        ranks[record.kind] += 1
        worth[record.id] = _WEIGHTS.get(record.kind, 1) / ranks[record.kind]
        if record.status in (Status.DONE, Status.DELETED) or record.text.startswith(_SCRATCH):
            worth[record.id] /= 3
        elif record.kind is Kind.DECISION and record.quotes[-1].voice is not Voice.ASSISTANT:
            worth[record.id] *= 2
    return sorted(records, key=lambda record: -worth[record.id])


def compile_capsule(state: State, source: Source, budget_tokens: int, model: str | None = None) -> Capsule | Refusal:
    """The budget covers the whole opening prompt."""
    full = {record.id: record for record in _without_repeats(state.records)}
    brief = {key: _brief(record) for key, record in full.items()}
    blank = Capsule(
        source_hash=source_hash(source),
        source_messages=len(source.messages),
        index=pointer_to(source.index),
        budget_tokens=budget_tokens,
        secrets_masked=source.masked,
        model=model,
    )

    def build(chosen: Sequence[Record], name_tokens: int) -> Capsule:
        by_id = {record.id: record for record in chosen}
        kept = tuple(by_id[key] for key in full if key in by_id)
        shown = set(names_in(replace(blank, records=kept).prompt))
        missing = [name for name in state.names if name not in shown]
        names = _leading(missing, name_tokens)
        left = Counter(record.kind.value for key, record in full.items() if key not in by_id)
        counts = [f"{count} {kind} record{'s' * (count > 1)}" for kind, count in left.items()]
        omissions = (*counts, *[f"{len(missing) - len(names)} names"] * (len(missing) > len(names)), *state.notes)
        return replace(blank, records=kept, names=tuple(names), known_omissions=omissions)

    chosen = [record for record in brief.values() if record.mandatory]
    if (needed := build(chosen, 0).tokens) > budget_tokens:
        return Refusal(needed, budget_tokens)
    all_names = estimate_tokens(" ".join(state.names))
    room = max(budget_tokens - needed - all_names, int((budget_tokens - needed) * _RECORDS_SHARE))
    optional = by_importance([record for record in brief.values() if not record.mandatory])
    longer = [full[record.id] for record in (*reversed(chosen), *optional) if record != full[record.id]]
    extras = _affordable([*optional, *longer], chosen, room)
    while (spare := budget_tokens - build(chosen + extras, 0).tokens) < 0:
        extras.pop()
    while (capsule := build(chosen + extras, spare)).tokens > budget_tokens:
        spare -= capsule.tokens - budget_tokens
    return capsule.sealed()


def _brief(record: Record) -> Record:
    if record.kind not in NARRATIVE or not record.quotes:
        return record
    first, *others = record.quotes
    limit = max(_BRIEF_CHARS[record.kind], _BRIEF_CHARS[Kind.NEXT] * record.mandatory)
    return replace(record, quotes=(replace(first, text=clip(first.text, limit)), *others))


def _without_repeats(records: Sequence[Record]) -> list[Record]:
    """A message that is a record of its own kind need not stand in the conversation as well."""
    turns = (Kind.REQUEST, Kind.PROGRESS)
    specific = {(each.message, one_line(each.text)): each for each in records if each.kind not in turns}

    def is_repeat(record: Record) -> bool:
        other = specific.get((record.message, one_line(record.text))) if record.kind in turns else None
        return other is not None and other.mandatory >= record.mandatory

    return [record for record in records if not is_repeat(record)]


def _affordable(candidates: Sequence[Record], chosen: Sequence[Record], room: int) -> list[Record]:
    """The candidates that fit, in their order. A longer excerpt of a chosen record costs only the difference."""
    by_id = {record.id: record for record in reversed(candidates)}
    paid: dict[str, int] = {}
    taken = []

    def charges(record: Record) -> dict[str, int]:
        folder, text = split_path(record.text) if record.kind is Kind.FILE else ("", entry(record))
        return {record.kind: _HEADING_TOKENS, folder: estimate_tokens(folder) + 2, record.id: estimate_tokens(text) + 1}

    for record in chosen:
        paid |= charges(record)
    for record in candidates:
        # What superseded a record comes with it, or the reader learns only what no longer holds.
        successor = by_id.get(record.superseded_by or "")
        pair = [successor, record] if successor and successor.id not in paid else [record]
        due = {key: tokens for each in pair for key, tokens in charges(each).items()}
        if (cost := sum(tokens - paid.get(key, 0) for key, tokens in due.items())) <= room:
            room -= cost
            taken += pair
            paid |= due
    return taken


def _leading(names: Sequence[str], tokens: int) -> Sequence[str]:
    """The longest start of the list that takes no more than `tokens`."""
    counts = range(1, min(len(names), max(tokens, 0)) + 1)
    return names[: bisect_right(counts, tokens, key=lambda count: estimate_tokens(" ".join(names[:count])))]
