"""Stored records and turns come back as they were, in the form that every release has written."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archive.pointer import pointer_to
from archive.sql import Damaged
from archive.store import Archive, pack, unpack
from cortex.model.conversation import Call, Message, Opaque, Result, Role, Text, Thinking
from cortex.model.plan import Hidden, Origin, Packet, Plan
from cortex.model.view import Note
from gateway.storage.codec import read_record, read_turn, write_record, write_turn
from gateway.storage.databases import in_files
from gateway.storage.records import Link
from gateway.wire import WIRES

ANY_TEXT = st.text(st.characters(exclude_categories=("Cs",)) | st.sampled_from('\0\n\udc80"\\'), max_size=8)


@settings(max_examples=40)
@given(text=ANY_TEXT)
def test_any_text_survives_in_every_record_and_part(text):
    call, result = Call(text, text, text, freeform=True), Result(text, text, is_error=True)
    for record in (
        Plan(packets=(Packet(0, 1, text, 5, (pointer_to(text),)),), working_set=text),
        Link(text, text, (result,), offers_recall=True),
        Hidden((result, Note(text)), (result,), (call,), Origin("a", "b")),
    ):
        assert read_record(write_record(record, WIRES["chat"])) == record
    parts = (Text(text), Thinking(text), call, result, Opaque(text))
    turn = [Message(Role.SYSTEM, (Text("rules"),)), Message(Role.USER, (*parts, Thinking("sealed", 9)))]
    [message] = read_turn(write_turn(turn), {pointer_to(text): text}.get)
    assert (message.role, message.parts) == (Role.USER, parts)


def test_what_the_first_release_wrote_is_read_and_turns_are_still_written_so(home):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "home-0.1.0", home)
    sql = in_files(home).archive
    assert {type(read_record(body)) for (body,) in sql.query("SELECT body FROM states")} >= {Plan, Hidden}
    turns = sql.query("SELECT scope, body FROM turns")
    assert len(turns) > 30
    for scope, body in turns:
        assert unpack(write_turn(read_turn(body, Archive(sql, scope).get))) == unpack(body)


def test_a_lone_surrogate_and_a_numbered_call_of_the_first_release_are_read():
    item = {"role": "assistant", "content": "cut \ud83d"}
    stored = {"answers": [], "format": "chat", "entries": [{"item": item}], "calls": [[7, "read", "{}", False]]}
    hidden = read_record(pack(json.dumps(stored).encode()))
    assert (hidden.entries[0].text, hidden.shown_calls) == ("cut \ud83d", (Call(7, "read", "{}"),))


@pytest.mark.parametrize("body", [b"junk", *map(pack, (b"{", b"7", b"{}", b'{"plan": 1}', b'[["user", [{}]]]'))])
def test_damage_is_a_storage_error(body):
    with pytest.raises(Damaged):
        read_record(body)
    with pytest.raises(Damaged):
        read_turn(body, str)
