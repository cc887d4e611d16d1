"""The stored form of state records and of a history's turns: compressed JSON.

The structs below are that format. A field, once released, keeps its name and meaning, and a new one has a default.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, assert_never

import msgspec
from msgspec import Struct

from archive.pointer import pointer_to
from archive.sql import Damaged
from archive.store import pack, unpack
from cortex.model.conversation import Archivable, Call, Message, Opaque, Part, Result, Role, Text, Thinking
from cortex.model.plan import Hidden, Origin, Place, Plan
from cortex.model.view import Note
from gateway.storage.records import Link, Record
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json, dumps, loads

_TEXT_RECALL_OF_0_1_0 = 'reply with only the line "RECALL: "'


class _Call(Struct, array_like=True):
    # The id and name are as they came, and some servers number their calls.
    id: Any
    name: Any
    arguments: str
    freeform: bool


class _Attachment(Struct):
    kind: str
    tokens: int
    fingerprint: str
    label: str
    json: str


class _Result(Struct, omit_defaults=True):
    call_id: str
    text: str
    is_error: bool
    attachments: tuple[_Attachment, ...] = ()


class _ArchivedResult(Struct, array_like=True):
    call_id: str
    pointer: str
    is_error: bool


class _Part(Struct, omit_defaults=True):
    """One of the fields is set."""

    text: str | None = None
    thinking: str | None = None
    call: _Call | None = None
    result: _ArchivedResult | None = None
    opaque: str | None = None


class _Message(Struct, array_like=True):
    role: Role
    parts: list[_Part]


class _Entry(Struct, omit_defaults=True):
    """One of the fields is set."""

    item: Json | None = None
    """A message in its wire format."""
    result: _Result | None = None
    note: str | None = None


class _Plan(Struct):
    plan: dict[str, Any]


class _Link(Struct):
    answers: list[_Result]
    conversation: str
    stored_as: str
    offers_recall: bool


class _Hidden(Struct):
    answers: list[_Result]
    format: str
    entries: list[_Entry]
    calls: list[_Call]
    origin: Origin | None = None


def _encode(stored: object) -> bytes:
    """By way of `jsonio`, because msgspec's own JSON refuses the lone surrogates that tools print."""
    return pack(dumps(msgspec.to_builtins(stored)))


@contextmanager
def _decoding(body: bytes) -> Iterator[Any]:
    try:
        yield loads(unpack(body))
    except (ValueError, RecursionError) as error:
        raise Damaged("a conversation's stored state or history is damaged") from error


def _store_call(call: Call) -> _Call:
    return _Call(call.id, call.name, call.arguments, call.freeform)


def _load_call(stored: _Call) -> Call:
    return Call(stored.id, stored.name, stored.arguments, stored.freeform)


def _store_result(result: Result) -> _Result:
    attachments = tuple(
        _Attachment(block.kind, block.tokens, block.fingerprint, block.archivable.label, block.archivable.json)
        for block in result.attachments
        if block.archivable
    )
    return _Result(result.call_id, result.text, result.is_error, attachments)


def _load_result(stored: _Result) -> Result:
    attachments = tuple(
        Opaque(block.kind, block.tokens, block.fingerprint, archivable=Archivable(block.label, block.json))
        for block in stored.attachments
    )
    return Result(stored.call_id, stored.text, stored.is_error, attachments)


def _store_entry(entry: Message | Result | Note) -> _Entry:
    if isinstance(entry, Message):
        return _Entry(item=loads(entry.source))
    if isinstance(entry, Result):
        return _Entry(result=_store_result(entry))
    return _Entry(note=entry.text)


def _load_entry(stored: _Entry, wire: Wire) -> Message | Result | Note:
    if stored.item is not None:
        return wire.read_message(stored.item, dumps(stored.item))
    if stored.result is not None:
        return _load_result(stored.result)
    if stored.note is not None:
        return Note(stored.note)
    raise ValueError("an entry of no known kind")


def _load_hidden(stored: _Hidden) -> Hidden:
    if stored.format not in WIRES:
        raise ValueError("an unknown wire format")
    return Hidden(
        entries=tuple(_load_entry(entry, WIRES[stored.format]) for entry in stored.entries),
        answers=tuple(map(_load_result, stored.answers)),
        shown_calls=tuple(map(_load_call, stored.calls)),
        origin=stored.origin,
    )


def _plan_fields(plan: Plan) -> dict[str, Any]:
    """A JSON key is a string, so a place is stored as its four values with colons between them."""
    fields: dict[str, Any] = msgspec.to_builtins(replace(plan, shown={}))
    return fields | {"shown": {":".join(map(str, place)): text for place, text in plan.shown.items()}}


def _plan_of(fields: dict[str, Any]) -> Plan:
    plan = msgspec.convert(fields | {"shown": {}}, Plan, str_keys=True)
    stored = msgspec.convert(fields.get("shown", {}), dict[str, str])
    shown = {msgspec.convert(name.split(":"), Place, strict=False): text for name, text in stored.items()}
    if "recalls_in_text" in fields:
        return replace(plan, shown=shown)
    # Version 0.1.0 has this in a packet's wording alone.
    in_text = any(_TEXT_RECALL_OF_0_1_0 in packet.text[:700] for packet in plan.packets[:1])
    return replace(plan, shown=shown, recalls_in_text=in_text)


def write_record(record: Record, wire: Wire) -> bytes:
    if isinstance(record, Plan):
        return _encode(_Plan(_plan_fields(record)))
    answers = list(map(_store_result, record.answers))
    if isinstance(record, Link):
        return _encode(_Link(answers, record.conversation, record.stored_as, record.offers_recall))
    entries = list(map(_store_entry, record.entries))
    calls = list(map(_store_call, record.shown_calls))
    return _encode(_Hidden(answers, wire.name, entries, calls, record.origin))


def read_record(body: bytes) -> Record:
    """Reads what any release has written, and raises `Damaged` for anything else."""
    with _decoding(body) as value:
        fields = msgspec.convert(value, Json)
        if "plan" in fields:
            return _plan_of(msgspec.convert(fields, _Plan).plan)
        if "conversation" in fields:
            link = msgspec.convert(fields, _Link)
            return Link(link.conversation, link.stored_as, tuple(map(_load_result, link.answers)), link.offers_recall)
        return _load_hidden(msgspec.convert(fields, _Hidden))


def _store_part(part: Part) -> _Part:
    match part:
        case Text():
            return _Part(text=part.text)
        case Thinking():
            return _Part(thinking=part.text)
        case Call():
            return _Part(call=_store_call(part))
        case Result():
            return _Part(result=_ArchivedResult(part.call_id, pointer_to(part.text), part.is_error))
        case Opaque():
            return _Part(opaque=part.kind)
        case _:
            assert_never(part)


def _load_part(stored: _Part, text_at: Callable[[str], str]) -> Part:
    if stored.text is not None:
        return Text(stored.text)
    if stored.thinking is not None:
        return Thinking(stored.thinking)
    if stored.call is not None:
        return _load_call(stored.call)
    if stored.result is not None:
        return Result(stored.result.call_id, text_at(stored.result.pointer), stored.result.is_error)
    if stored.opaque is not None:
        return Opaque(stored.opaque)
    raise ValueError("a part of no known kind")


def _is_sealed(part: Part) -> bool:
    return isinstance(part, Thinking) and part.sealed_size > 0


def write_turn(messages: Iterable[Message]) -> bytes:
    """Without system text and sealed thinking. Results stand as pointers, so the caller must archive their texts."""
    stored = [
        _Message(message.role, [_store_part(part) for part in message.parts if not _is_sealed(part)])
        for message in messages
        if message.role is not Role.SYSTEM
    ]
    return _encode(stored)


def read_turn(body: bytes, text_at: Callable[[str], str]) -> list[Message]:
    """`text_at` gives the text of a result from its pointer."""
    with _decoding(body) as value:
        return [
            Message(stored.role, tuple(_load_part(part, text_at) for part in stored.parts))
            for stored in msgspec.convert(value, list[_Message])
        ]


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings_in(inner)


def stored_strings(body: bytes) -> list[str]:
    """Every string in a record or turn, so that a search misses nothing that is on disk."""
    with _decoding(body) as value:
        return list(_strings_in(value))
