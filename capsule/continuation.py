"""The continuation capsule: as much of the state as a token budget holds. Mandatory records are never dropped."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, Literal

import msgspec

from archive.pointer import encode, pointer_to
from capsule.budget import affordable, shortest, without_repeats
from capsule.passages import Source, one_line
from capsule.records import DIALOGUE, CapsuleError, Kind, Record, State
from capsule.render import continuation_prompt
from cortex.text.tokens import estimate_tokens

VERSION: Final = 2


@dataclass(frozen=True, kw_only=True)
class Capsule:
    schema_version: Literal[1, 2] = VERSION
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
    """Identifiers, which only capsules of version 1 list."""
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
        raise CapsuleError(f"not a continuation capsule of version 1 or 2: {error}") from error
    if not all(record.quotes or record.summary for record in capsule.records):
        raise CapsuleError("not a continuation capsule of version 1 or 2: a record is empty")
    return capsule


def source_hash(source: Source) -> str:
    listing = "".join(f"{each.message} {len(each.original)} {each.original}" for each in source.passages)
    return hashlib.sha256(encode(listing)).hexdigest()


def compile_capsule(state: State, source: Source, budget_tokens: int, model: str | None = None) -> Capsule | Refusal:
    """The budget covers the whole opening prompt."""
    records = without_repeats(state.records)
    blank = Capsule(
        source_hash=source_hash(source),
        source_messages=len(source.messages),
        index=pointer_to(source.index),
        budget_tokens=budget_tokens,
        secrets_masked=source.masked,
        model=model,
    )

    def holding(chosen: Sequence[Record]) -> Capsule:
        by_id = {record.id: record for record in chosen}
        kept = tuple(by_id[record.id] for record in records if record.id in by_id)
        left_out = [record for record in records if record.id not in by_id and not _is_told(record, kept)]
        return replace(blank, records=kept, known_omissions=(*_counted(left_out), *state.notes))

    mandatory = [shortest(record) for record in records if record.mandatory]
    needed = holding(mandatory).tokens
    if needed > budget_tokens:
        return Refusal(needed, budget_tokens)
    room = budget_tokens - needed
    draft = holding([*mandatory, *affordable(records, room)])
    # The draft shows what was overestimated, and which findings the dialogue tells anyway. That room is given out too.
    untold = [record for record in records if not _is_told(record, draft.records)]
    extras = list(affordable(untold, room + budget_tokens - draft.tokens))
    while (capsule := holding(mandatory + extras)).tokens > budget_tokens:
        extras.pop()
    return capsule.sealed()


def _is_told(record: Record, shown: Sequence[Record]) -> bool:
    """It is a finding that the dialogue shows anyway."""
    if record.kind is not Kind.FINDING or record.summary:
        return False
    same_message = (each for each in shown if each.message == record.message and each.kind in DIALOGUE)
    return any(one_line(record.text) in one_line(each.text) for each in same_message)


def _counted(records: Sequence[Record]) -> list[str]:
    counts = Counter(record.kind for record in records)
    return [f"1 {kind} record" if count == 1 else f"{count} {kind} records" for kind, count in counts.items()]
