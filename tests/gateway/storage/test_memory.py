"""Storage in memory, for the library."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from archive.pointer import pointer_to
from archive.sql import BadValue
from archive.store import Archive
from gateway.ledger.rows import LedgerRow, select_rows, write_rows
from gateway.storage.databases import in_memory


def test_threads_share_one_archive_and_ledger_and_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    databases = in_memory()

    def work(number):
        write_rows(databases.ledger, [LedgerRow(f"rq_{number}", time.time())])
        return Archive(databases.archive, "local").put([f"text {number} \ud800"], "cv_1")[0]

    with ThreadPoolExecutor(8) as pool:
        pointers = list(pool.map(work, range(100)))
    assert list(map(Archive(databases.archive, "local").get, pointers)) == [f"text {n} \ud800" for n in range(100)]
    assert len(select_rows(databases.ledger, 1_000)) == 100
    assert Archive(in_memory().archive, "local").get(pointers[0]) is None
    assert list(tmp_path.iterdir()) == []


def test_a_write_that_fails_leaves_nothing():
    archive = Archive(in_memory().archive, "local")
    with pytest.raises(BadValue):
        archive.put(["text"], "cv_1", [("INSERT INTO holds (scope) VALUES (?)", [(None,)])])
    assert archive.get(pointer_to("text")) is None
