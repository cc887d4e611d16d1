"""The archive gives back exactly what it was given, on each engine."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from archive.pointer import pointer_to
from archive.sql import StorageError
from archive.store import Archive, DamagedText, pack
from gateway.storage.databases import databases_of
from gateway.storage.retention.holds import delete_unheld

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\r\n\ud800\udfff\ufeff?%'"))


@pytest.fixture
def sql(database, home):
    return databases_of(home).archive


@settings(max_examples=60)
@given(texts=st.lists(ANY_TEXT, max_size=5))
@example(texts=["", "x" * 3_000_000, "same", "same"])
def test_any_text_comes_back_exactly_and_only_to_its_scope(sql, texts):
    pointers = Archive(sql, "alice").put(texts, "cv_1")
    assert [Archive(sql, "alice").get(pointer) for pointer in pointers] == list(dict.fromkeys(texts))
    assert [Archive(sql, "bob").get(pointer) for pointer in pointers] == [None] * len(pointers)


def test_a_damaged_text_is_never_served_and_is_mended_by_storing_it_again(sql):
    archive = Archive(sql, "alice")
    [pointer] = archive.put(["the original"], "cv_1")
    for body in (pack(b"the 0riginal"), b"garbage"):
        sql.write([("UPDATE texts SET body = ?", [(body,)])])
        with pytest.raises(DamagedText):
            archive.get(pointer)
    archive.put(["the original"], "cv_1")
    assert archive.get(pointer) == "the original"


def test_a_write_that_fails_leaves_nothing(sql):
    with pytest.raises(StorageError):
        Archive(sql, "alice").put(["text"], "cv_1", [("INSERT INTO holds (scope) VALUES (?)", [(None,)])])
    assert Archive(sql, "alice").get(pointer_to("text")) is None


def test_processes_that_start_together_and_write_in_opposite_orders_lose_nothing(database, home):
    texts, together = [f"text {number}" for number in range(30)], threading.Barrier(4)

    def work(number):
        sql, holder = databases_of(home).archive, f"cv_{number}"
        together.wait()
        for _ in range(6):
            pointers = Archive(sql, "alice").put(texts[:: 1 if number % 2 else -1], holder)
            assert len(Archive(sql, "alice").digests(pointers)) == len(texts)
            sql.write([("DELETE FROM holds WHERE holder = ?", [(holder,)])])
            delete_unheld(sql)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
