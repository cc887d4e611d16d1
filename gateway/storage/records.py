"""The stored form of conversation state: compressed JSON. A field, once released, keeps its name and meaning."""

from dataclasses import dataclass

import msgspec

from archive.store import pack, unpack
from cortex.model.conversation import Call, Message, Result
from cortex.model.plan import Hidden, Origin, Plan
from cortex.model.view import Note
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json, dumps, loads


@dataclass(frozen=True, slots=True)
class Link:
    """What a request that continues a reply held on the server must know of it."""

    conversation: str
    stored_as: str
    """The client knows a reply by its first round's id, while the server has all of it under the last one's."""
    answers: tuple[Result, ...]
    offers_recall: bool


Record = Plan | Hidden | Link


def _result(result: Result) -> Json:
    return {"call_id": result.call_id, "text": result.text, "is_error": result.is_error}


def _entry(entry: Message | Result | Note) -> Json:
    if isinstance(entry, Message):
        return {"item": loads(entry.source)}
    return {"result": _result(entry)} if isinstance(entry, Result) else {"note": entry.text}


def write_record(record: Record, wire: Wire) -> bytes:
    if isinstance(record, Plan):
        return pack(dumps({"plan": msgspec.to_builtins(record)}))
    value: Json = {"answers": list(map(_result, record.answers))}
    if isinstance(record, Link):
        return pack(
            dumps(
                value
                | {
                    "conversation": record.conversation,
                    "stored_as": record.stored_as,
                    "offers_recall": record.offers_recall,
                }
            )
        )
    calls = [[call.id, call.name, call.arguments, call.freeform] for call in record.shown_calls]
    value["origin"] = msgspec.to_builtins(record.origin)
    return pack(dumps(value | {"format": wire.name, "entries": list(map(_entry, record.entries)), "calls": calls}))


DAMAGED = (ValueError, LookupError, TypeError)
"""What `read_record` raises for a body that is no record."""


def read_record(body: bytes) -> Record:
    value = loads(unpack(body))
    if "plan" in value:
        return msgspec.convert(value["plan"], Plan)
    answers = tuple(Result(**answer) for answer in value["answers"])
    if "conversation" in value:
        return Link(value["conversation"], value["stored_as"], answers, value["offers_recall"])
    wire = WIRES[value["format"]]
    entries = tuple(
        wire.read_message(entry["item"], dumps(entry["item"]))
        if "item" in entry
        else Result(**entry["result"])
        if "result" in entry
        else Note(entry["note"])
        for entry in value["entries"]
    )
    origin = Origin(**value["origin"]) if value.get("origin") else None
    return Hidden(entries, answers, tuple(Call(*call) for call in value["calls"]), origin)
