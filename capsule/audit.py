"""Checks a continuation capsule against its transcript, and against another capsule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from archive.pointer import pointer_to
from capsule.continuation import VERSION, Capsule, source_hash
from capsule.passages import Source
from capsule.records import Record
from cortex.model.conversation import Message

_OTHER_TRANSCRIPT = "this is not the transcript that the capsule was compiled from"


@dataclass(frozen=True)
class Difference:
    added: list[Record]
    removed: list[Record]
    changed: list[tuple[Record, Record]]
    names_added: list[str]
    names_removed: list[str]


def faults(capsule: Capsule, messages: Sequence[Message]) -> list[str]:
    """Why the capsule is not a true excerpt of the conversation, which may have gone on since."""
    found = []
    if capsule != capsule.sealed():
        found.append("the capsule was changed after it was compiled")
    if capsule.schema_version == VERSION:
        found += _faults_of_current(capsule, Source(messages[: capsule.source_messages], capsule.secrets_masked))
    else:
        found += _faults_of_version_1(capsule, Source(messages, masked=False))
    return found


def newer_messages(capsule: Capsule, messages: Sequence[Message]) -> int:
    """How far the conversation is known to have gone on."""
    start = Source(messages[: capsule.source_messages], masked=False)
    return len(messages) - len(start.messages) if source_hash(start) == capsule.source_hash else 0


def _faults_of_current(capsule: Capsule, source: Source) -> Iterator[str]:
    if capsule.tokens > capsule.budget_tokens:
        yield f"the capsule takes {capsule.tokens} tokens, over its budget of {capsule.budget_tokens}"
    if source_hash(source) != capsule.source_hash:
        yield _OTHER_TRANSCRIPT
        return
    if capsule.index != pointer_to(source.index):
        yield "the index pointer does not lead to this transcript"
    passages = {(passage.message, passage.pointer): passage for passage in source.passages}
    for record in capsule.records:
        for quote in record.quotes:
            passage = passages.get((quote.message, quote.pointer))
            if not passage or not passage.contains(quote.text):
                yield f"{record.id}: its quotation is not in message {quote.message}"


def _faults_of_version_1(capsule: Capsule, source: Source) -> list[str]:
    """Logs were split into other messages then, so each quotation is looked up by its pointer alone."""
    passages = {passage.pointer: passage for passage in source.passages}
    quotes = [(record, quote) for record in capsule.records for quote in record.quotes]
    if not any(quote.pointer in passages for _, quote in quotes):
        return [_OTHER_TRANSCRIPT]
    found = [
        f"{record.id}: its quotation is not in message {quote.message}"
        for record, quote in quotes
        if quote.pointer not in passages or not passages[quote.pointer].contains(quote.text)
    ]
    whole = "\n".join(passage.original for passage in source.passages)
    return found + [f"the name {name} is not in the transcript" for name in capsule.names if name not in whole]


def difference(old: Capsule, new: Capsule) -> Difference:
    before = {record.id: record for record in old.records}
    after = {record.id: record for record in new.records}
    in_both = [(before[key], record) for key, record in after.items() if key in before]
    return Difference(
        added=[record for key, record in after.items() if key not in before],
        removed=[record for key, record in before.items() if key not in after],
        changed=[(was, now) for was, now in in_both if _fate(was) != _fate(now)],
        names_added=sorted(set(new.names) - set(old.names)),
        names_removed=sorted(set(old.names) - set(new.names)),
    )


def _fate(record: Record) -> tuple[object, ...]:
    return record.status, record.superseded_by, [quote.text for quote in record.quotes[1:]]
