"""One PostgreSQL behind several gateways, and the way into it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from archive.pointer import pointer_to
from archive.store import Archive
from gateway.demo.answers import Say
from gateway.ledger.rollups import DAY, cells_ever, totals_by
from gateway.ledger.rows import LedgerRow, write_rows
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from gateway.storage.background import BackgroundWriter
from gateway.storage.databases import databases_of, in_files, on_server
from gateway.storage.keys import create_key, list_keys, revoke_key
from gateway.storage.retention.archive import forget
from gateway.storage.retention.ledger import prune, reset
from gateway.storage.to_postgres import move
from tests.support.postgres import PASSWORD, free_port
from tests.support.rig import call, file_text

FIRST = pointer_to(file_text(1))


def rounded(text):
    """Sums of floats depend on their order."""
    return json.loads(text, parse_float=lambda number: round(float(number), 4))


def test_any_replica_can_take_any_request(rig, cluster, tmp_path):
    def converse(*urls):
        agent, before = rig.agent("messages"), len(rig.provider.requests)
        for number in range(12):
            rig.url = urls[number % len(urls)]
            if number == 10:
                rig.say(Say(calls=[call("recall_context", id=FIRST)]))
                agent.ask()
                assert rig.last.results[-1].text == file_text(1)
                agent.user("Go on.")
            else:
                agent.read_files(1)
        return [asked.raw for asked in rig.provider.requests[before:]]

    alone = converse(rig.start(budget=16_000, keep_rounds=3).url)
    flags = rig.flags | {"database": cluster.new_database()}
    with running(App(Services(tmp_path / "a", flags))) as a, running(App(Services(tmp_path / "b", flags))) as b:
        assert converse(a, b) == alone
    assert not [path for path in (tmp_path / "a").rglob("*") if path.is_file()]


def test_a_home_moves_whole_and_moving_again_adds_only_what_is_new(rig, cluster, cli):
    url, key = cluster.new_database(), create_key(databases_of(rig.home).keys, "alice")
    agent = rig.start(budget=16_000, keep_rounds=3).agent("chat", headers={"x-gateway-key": key}).read_files(8)
    rig.rows(8)
    assert json.loads(cli("database", "move", url, "--json").stdout)["requests"] == 8
    agent.read_files(8).fork().ask()
    sent = rig.last.raw
    rig.start(budget=500_000)
    for _ in range(2):
        assert move(in_files(rig.home), on_server(url))["requests"] == 17
    for table in ("texts", "holds", "states", "turns", "conversations"):
        here, there = (it.archive.query(f"SELECT * FROM {table}") for it in (in_files(rig.home), on_server(url)))
        assert sorted(here) == sorted(there) != []
    reports = [cli("report", "--json", env=env).stdout for env in ({}, {"GATEWAY_DATABASE": url})]
    assert rounded(reports[0]) == rounded(reports[1])
    rig.start(database=url)
    agent.ask()
    assert rig.last.raw == sent


def test_moving_keeps_pruned_totals_and_revocations(home, cluster):
    here, there = in_files(home), on_server(cluster.new_database())
    rows = [LedgerRow(f"rq_{age}", time.time() - age * DAY, "a", format="chat", mode="observe") for age in (0, 9)]
    write_rows(here.ledger, rows)
    prune(here.ledger, time.time() - 3 * DAY)
    for name in ("alice", "bob"):
        create_key(here.keys, name)
    move(here, there)
    revoke_key(here.keys, "alice")
    revoke_key(there.keys, "bob")
    move(here, there)
    assert [bool(key.revoked) for key in list_keys(there.keys)] == [True, True]
    totals = asdict(totals_by(cells_ever(there.ledger, None), "mode")["observe"])
    assert (totals["requests"], {type(value) for value in totals.values()}) == (2, {int, float})


def test_a_row_that_cannot_be_stored_costs_no_other(database, home):
    ledger = databases_of(home).ledger
    writer = BackgroundWriter("ledger", lambda rows: write_rows(ledger, rows), 100)
    for number in range(9):
        writer.add(LedgerRow(f"rq_{number}", time.time(), input_tokens=10**30 if number == 4 else 1))
    writer.start()
    writer.close()
    assert (ledger.query("SELECT COUNT(*) FROM requests"), writer.dropped, writer.problem) == ([(8,)], 1, "")


def test_a_database_from_a_newer_version_is_refused(database, home, cli):
    record = "migrations (schema_name, name)" if database else "_sqlite_migrations (migration_set, name)"
    databases_of(home).ledger.write([(f"INSERT INTO {record} VALUES (?, ?)", [("ledger", "999_later")])])
    refused = cli("report")
    assert (refused.returncode, "newer version" in refused.stderr) == (1, True)


def test_a_slow_statement_on_a_live_server_is_waited_for(cluster, monkeypatch):
    monkeypatch.setattr("gateway.storage.postgres._SILENCE_S", 0.05)
    assert on_server(cluster.new_database()).ledger.query("SELECT '?%', ? FROM pg_sleep(0.4)", (1,)) == [("?%", 1)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://gateway:{secret}x@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://gateway:{secret}@127.0.0.1:{closed}/postgres", "cannot be reached"),
        ("postgresql://gateway:a@{secret}@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://gateway:1/{secret}@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://gateway:{secret}%zz@127.0.0.1:{port}/postgres", "percent-encode"),
    ],
)
def test_a_wrong_url_stops_the_start_and_its_password_is_not_shown(cli, rig, cluster, url, cause):
    url = url.format(secret=PASSWORD, port=cluster.port, closed=free_port())
    refused = cli("serve", "--upstream", rig.upstream, "--port", 0, "--database", url)
    assert (refused.returncode > 0, cause in refused.stderr, PASSWORD in refused.stderr) == (True, True, False)


def test_inspecting_and_cleaning_work_on_the_server(rig, cluster, cli, monkeypatch):
    monkeypatch.setenv("GATEWAY_DATABASE", url := cluster.new_database())
    rig.start(budget=8_000, keep_rounds=1)
    kept, old = rig.agent("chat", files_read=100).read_files(4), rig.agent("chat").read_files(4)
    rig.start()
    for command, expected in (
        ("archive list", old.row.conversation),
        ("archive search 1007", FIRST),
        ("archive verify --json", '"faults": []'),
        ("export --format csv", old.request_id),
        ("capsule create --last", "SEED"),
    ):
        assert expected in (done := cli(*command.split())).stdout, done.stderr
    databases, long_ago = on_server(url), time.time() - 400 * DAY
    databases.archive.write(
        [("UPDATE conversations SET last_used = ? WHERE id = ?", [(long_ago, old.row.conversation)])]
    )
    write_rows(databases.ledger, [LedgerRow("rq_old", long_ago)])
    assert [cli(store, "cleanup", "--apply").returncode for store in ("archive", "ledger")] == [0, 0]
    assert databases.ledger.query("SELECT COUNT(*) FROM requests") == [(8,)]
    stored = Archive(databases.archive, "local")
    assert (stored.get(FIRST), stored.get(pointer_to(file_text(101)))) == (None, file_text(101))
    forget(databases.archive, "local", kept.row.conversation)
    reset(databases.ledger, None)
    assert (databases.archive.query("SELECT 1 FROM texts"), cells_ever(databases.ledger, None)) == ([], [])


def test_idle_connections_that_the_server_ended_fail_no_call(cluster):
    ledger = on_server(cluster.new_database()).ledger
    with ThreadPoolExecutor(20) as threads:
        backends = set(threads.map(lambda _: ledger.query("SELECT pg_backend_pid(), pg_sleep(0.1)")[0][0], range(20)))
    assert 1 < len(backends) <= 8
    cluster.new_database()  # This ends every connection.
    assert ledger.query("SELECT 1") == [(1,)]


def test_a_caller_waits_for_a_busy_pool(cluster, monkeypatch):
    monkeypatch.setattr("gateway.storage.postgres._SILENCE_S", 0.05)
    monkeypatch.setattr("gateway.storage.postgres._CONNECTIONS", 1)
    ledger = on_server(cluster.new_database()).ledger
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: ledger.query("SELECT 1 FROM pg_sleep(0.2)"), range(3))) == [[(1,)]] * 3
