"""Checks a continuation capsule against its transcript, and against another capsule."""

from collections.abc import Sequence
from dataclasses import dataclass

from archive.pointer import pointer_to
from capsule.continuation import Capsule, source_hash
from capsule.passages import Source
from capsule.records import Record
from cortex.model.conversation import Message
from cortex.text.names import names_in


@dataclass(frozen=True)
class Difference:
    added: list[Record]
    removed: list[Record]
    changed: list[tuple[Record, Record]]
    names_added: list[str]
    names_removed: list[str]


def faults(capsule: Capsule, messages: Sequence[Message]) -> list[str]:
    """Why the capsule is not a true excerpt of the conversation, which may have gone on since."""
    source = Source(messages[: capsule.source_messages], capsule.secrets_masked)
    found = []
    if capsule != capsule.sealed():
        found.append("the capsule was changed after it was compiled")
    if capsule.tokens > capsule.budget_tokens:
        found.append(f"the capsule takes {capsule.tokens} tokens, over its budget of {capsule.budget_tokens}")
    if source_hash(source) != capsule.source_hash:
        return [*found, "this is not the transcript that the capsule was compiled from"]
    if capsule.index != pointer_to(source.index):
        found.append("the index pointer does not lead to this transcript")
    passages = {(passage.message, passage.pointer): passage for passage in source.passages}
    for record in capsule.records:
        for quote in record.quotes:
            passage = passages.get((quote.message, quote.pointer))
            if not passage or not passage.contains(quote.text):
                found.append(f"{record.id}: its quotation is not in message {quote.message}")
    known = {name for passage in source.passages for name in names_in(passage.text)}
    return found + [f"the name {name} is not in the transcript" for name in capsule.names if name not in known]


def difference(old: Capsule, new: Capsule) -> Difference:
    before, after = ({record.id: record for record in capsule.records} for capsule in (old, new))
    old_names, new_names = set(old.names), set(new.names)
    return Difference(
        added=[record for key, record in after.items() if key not in before],
        removed=[record for key, record in before.items() if key not in after],
        changed=[
            (before[key], now) for key, now in after.items() if key in before and _fate(before[key]) != _fate(now)
        ],
        names_added=sorted(new_names - old_names),
        names_removed=sorted(old_names - new_names),
    )


def _fate(record: Record) -> tuple[object, ...]:
    return record.status, record.superseded_by, [quote.text for quote in record.quotes[1:]]
