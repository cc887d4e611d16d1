import json
import shutil
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from gateway.ledger.metrics import metrics_text
from gateway.ledger.rows import LedgerRow, Status, write_rows
from gateway.storage.databases import databases_of, in_files, on_server
from gateway.storage.retention.ledger import prune, reset
from gateway.storage.to_postgres import move

DAY = 86_400
ROWS = [
    ("alice", 100, Status.OK, 200),
    ("alice", 101, Status.OK, 200),
    ("bob", 3_000, Status.UPSTREAM_ERROR, 529),
    ("bob", 900_000, Status.OK, 200),
]


def fill(ledger):
    common = {"format": "chat", "mode": "observe", "requested_model": "m", "added_ms": 1.5, "cost": 0.25}
    rows = [
        LedgerRow(f"rq_{ms}", time.time() - 9 * DAY, caller, status=status, http_status=code, latency_ms=ms, **common)
        for caller, ms, status, code in ROWS
    ]
    rows.append(LedgerRow("rq_no", time.time(), "bob", mode="observe", status=Status.REFUSED, http_status=402))
    write_rows(ledger, rows)
    write_rows(ledger, rows)  # A repeated write counts nothing twice.


def scrape(ledger, caller=None):
    """Values by the sample's name followed by its labels' values, in the order of the labels' names."""
    families = text_string_to_metric_families(metrics_text(ledger, caller).decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def test_latency_buckets_statuses_and_callers(database, home):
    fill(ledger := databases_of(home).ledger)
    samples = scrape(ledger)
    bounds = ("0.1", "0.25", "2.5", "5.0", "640.0", "+Inf")
    assert [samples["gateway_latency_seconds_bucket", le, "observe", "m"] for le in bounds] == [1, 2, 2, 3, 3, 4]
    assert [samples["gateway_added_seconds_bucket", le, "observe", "m"] for le in ("0.001", "0.002")] == [0, 4]
    assert samples["gateway_latency_seconds_count", "observe", "m"] == 4
    assert samples["gateway_latency_seconds_sum", "observe", "m"] == 903.201
    assert samples["gateway_responses_total", "bob", "529", "observe", "upstream_error"] == 1
    assert samples["gateway_responses_total", "bob", "402", "observe", "refused"] == 1
    assert samples["gateway_caller_usd_spent_total", "alice", "m"] == 0.5
    assert not any("bob" in series for series in scrape(ledger, "alice"))


def test_no_counter_falls_when_rows_are_pruned_or_a_caller_is_erased(database, home):
    fill(ledger := databases_of(home).ledger)
    before = scrape(ledger)
    assert prune(ledger, time.time() - 3 * DAY) == 4
    assert scrape(ledger) == before
    reset(ledger, "bob")
    assert scrape(ledger) == {series: value for series, value in before.items() if "bob" not in series}
    reset(ledger, None)
    assert scrape(ledger) == {}


def test_counts_of_pruned_rows_move_to_postgresql(home, cluster):
    here, there = in_files(home), on_server(cluster.new_database())
    fill(here.ledger)
    prune(here.ledger, time.time() - 3 * DAY)
    for _ in range(2):
        move(here, there)
        assert scrape(there.ledger) == scrape(here.ledger)


def test_the_rows_of_the_first_release_are_counted(home):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "home-0.1.0", home)
    requests = json.loads((home / "expected.json").read_text(encoding="utf-8"))["requests"]
    samples = scrape(in_files(home).ledger)
    assert samples["gateway_responses_total", "alice", "200", "intervene", "ok"] == requests
    assert samples["gateway_latency_seconds_bucket", "640.0", "intervene", "scripted"] == requests
