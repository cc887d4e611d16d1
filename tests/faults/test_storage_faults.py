"""Whatever happens to the database, requests succeed, no pointer lacks its text, health says so, and it heals."""

import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import psutil
import psycopg
import pytest

from archive.pointer import pointer_to
from archive.sql import StorageError
from archive.store import Archive
from benchmarks.processes import GatewayProcess
from gateway.storage.databases import databases_of, in_files
from tests.support.postgres import PASSWORD
from tests.support.rig import eventually, file_text

GARBAGE = b"not a database " * 1_000
TUNING = {"GATEWAY_BUDGET": "8000", "GATEWAY_KEEP_ROUNDS": "1"}


@contextmanager
def full_disk(gateway, *_):
    """No file of the process can be written, its log included."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("needs a limit on file sizes")
    limits = gateway.status.rlimit(psutil.RLIMIT_FSIZE)
    gateway.status.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    yield
    gateway.status.rlimit(psutil.RLIMIT_FSIZE, limits)


@contextmanager
def locked(gateway, *_):
    with ExitStack() as stack:
        for name in ("archive.db", "ledger.db"):
            stack.enter_context(closing(sqlite3.connect(gateway.home / name))).execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def corrupt(gateway, *_):
    archive, aside = gateway.home / "archive.db", gateway.home / "aside"
    aside.write_bytes(GARBAGE)
    aside.replace(archive)
    yield
    assert archive.read_bytes() == GARBAGE
    archive.replace(aside)


@contextmanager
def server_stopped(_, cluster, __):
    cluster.stop()
    try:
        yield
    finally:
        cluster.start()


@contextmanager
def server_frozen(_, cluster, __):
    processes = [server := psutil.Process(cluster.pid)]
    server.suspend()
    try:
        for process in server.children():
            process.suspend()
            processes.append(process)
        yield
    finally:
        for process in processes:
            process.resume()


@contextmanager
def server_locked(_, __, url):
    with psycopg.connect(url) as connection:
        connection.execute("LOCK TABLE texts, requests IN EXCLUSIVE MODE")
        yield


@pytest.mark.parametrize("fault", [full_disk, locked, corrupt, server_stopped, server_frozen, server_locked])
def test_requests_succeed_through_a_fault_and_service_recovers(rig, request, monkeypatch, fault):
    cluster = request.getfixturevalue("cluster") if fault.__name__.startswith("server") else None
    monkeypatch.setenv("GATEWAY_DATABASE", url := cluster.new_database() if cluster else "")

    def health():
        return rig.http.get(f"{rig.url}/healthz").json()["status"]

    with GatewayProcess(rig.home, rig.upstream, variables=TUNING | {"GATEWAY_DATABASE": url}) as gateway:
        rig.url, databases = gateway.url, databases_of(rig.home)
        agent = rig.agent("chat").read_files(5)
        eventually(lambda: databases.ledger.query("SELECT COUNT(*) FROM requests") == [(5,)])
        issued = set(rig.last.pointers)
        assert (bool(issued), health()) == (True, "ok")
        with fault(gateway, cluster, url):
            agent.read_files(5)
            assert set(rig.last.pointers) == issued
            assert all(file_text(number) in rig.last.text for number in range(5, 10))
            eventually(lambda: health() == "degraded")
            eventually(lambda: fault is full_disk or "event=write_failed" in gateway.log)
        eventually(lambda: health() == "ok")
        agent.read_files(2)
        assert file_text(6) not in rig.last.text
        archive = Archive(databases_of(rig.home).archive, "local")
        assert all(archive.get(pointer) for pointer in (pointer_to(file_text(6)), *rig.last.pointers))
        eventually(lambda: databases.ledger.query("SELECT COUNT(*) FROM requests") == [(12,)])
        assert PASSWORD not in gateway.log + str(databases.ledger.query("SELECT detail FROM requests"))


def test_a_deleted_archive_is_noticed_and_filled_again_from_the_clients_history(rig, cli):
    agent = rig.start(budget=8_000, keep_rounds=1).agent("chat").read_files(5)
    (rig.home / "archive.db").unlink()
    agent.read_files(1)
    assert pointer_to(file_text(1)) in rig.last.text
    assert cli("recall", pointer_to(file_text(1))).stdout == file_text(1)


def test_a_file_that_is_swapped_for_a_backup_leaves_both_whole(home):
    archive = Archive(in_files(home).archive, "local")
    [old] = archive.put(["old"], "cv_1")
    in_files(home).archive.query("VACUUM INTO ?", (str(home / "backup"),))
    [new] = archive.put(["new"], "cv_1")
    (home / "moved").mkdir()
    (home / "archive.db").replace(home / "moved" / "archive.db")
    (home / "backup").replace(home / "archive.db")
    assert (archive.get(old), archive.get(new)) == ("old", None)
    assert Archive(in_files(home / "moved").archive, "local").get(new) == "new"
    assert in_files(home).archive.query("PRAGMA integrity_check") == [("ok",)]


def test_a_file_with_a_damaged_page_is_written_no_more(home, tmp_path):
    sql = in_files(tmp_path / "whole").archive
    Archive(sql, "local").put(["text"], "cv_1")
    [(start,)] = sql.query(
        "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = 'texts'"
    )
    sql.query("PRAGMA wal_checkpoint(TRUNCATE)")
    home.mkdir()
    with shutil.copy(sql.path, home / "archive.db").open("r+b") as file:
        file.seek(start)
        file.write(GARBAGE[:100])
    damaged = in_files(home).archive
    with pytest.raises(StorageError, match="move it away"):
        Archive(damaged, "local").get(pointer_to("text"))
    with pytest.raises(StorageError, match="move it away"):
        damaged.write([("DELETE FROM holds", [()])])
    assert damaged.query("SELECT holder FROM holds") == [("cv_1",)]
