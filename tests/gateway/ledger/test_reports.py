import csv
import io
import json
import time
from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from cortex.model.conversation import Call
from gateway.demo.answers import Say
from gateway.ledger.metrics import metrics_text
from gateway.ledger.report import build_report, report_of_requests, report_of_this_process
from gateway.ledger.rows import LedgerRow, all_rows, write_rows
from gateway.ledger.spending import spend_by_cause
from gateway.storage.databases import databases_of, in_files

DAY = 86_400


def row(name, at=None, **fields):
    usual = {"caller": "local", "conversation": "cv_1", "format": "chat", "mode": "intervene", "requested_model": "m"}
    figures = {"input_tokens": 600, "tokens_with": 600, "tokens_without": 1_000, "bill_with": 60, "bill_without": 100}
    return LedgerRow(f"rq_{name}", time.time() if at is None else at, **usual | figures | fields)


@pytest.fixture
def ledger(home):
    return in_files(home).ledger


def report(cli, *options):
    return json.loads(cli("report", "--json", *options).stdout)


def test_real_traffic_is_reported_and_explained(rig, cli, database):
    agent = rig.start(budget=8_000, keep_rounds=1).agent("chat").read_files(6)
    agent.step(Say("", [Call("c", "read", '{"path": "a",}')]), "text")
    rig.http.get(f"{rig.url}/v1/models")
    rows = rig.rows(8)
    found, models = report(cli), [it for it in rows if it.format]
    expected = 1 - sum(it.bill_with for it in models) / sum(it.bill_without for it in models)
    assert (found["requests"], found["relayed"], found["bill_saved"]) == (7, 1, pytest.approx(expected))
    assert [(it["model"], it["defects"], it["repairs"]) for it in found["intervene"]["models"]] == [("scripted", 1, 1)]
    assert found["usd_saved"] is None and "$" not in cli("report").stdout
    fold = next(it for it in rows if it.detail.packets)
    text = cli("inspect", fold.id).stdout
    assert fold.detail.reasons[0] in text and fold.detail.packets[0].pointers[0] in text
    assert [it["id"] for it in json.loads(cli("inspect", "--last", 2, "--json").stdout)] == [it.id for it in rows[-2:]]
    mistyped = cli("inspect", fold.id, "--caller", "locl")
    assert (mistyped.returncode, mistyped.stderr) == (
        2,
        "gateway: --caller: nobody is named locl; did you mean local?\n",
    )
    cli("key", "create", "other")
    assert cli("inspect", fold.id, "--caller", "other").returncode == 1


def test_what_observe_would_have_saved_is_no_saving(ledger, cli):
    write_rows(ledger, [row(1, mode="observe"), row(2, bill_with=120, output_bill=100)])
    found = report(cli)
    assert (found["bill_saved"], found["whole_bill_saved"]) == pytest.approx((-0.1, -20 / 300))
    assert (found["intervene"]["bill_saved"], found["observe"]["bill_would_save"]) == pytest.approx((-0.2, 0.4))
    assert not [key for key in found["observe"] if key.endswith("_saved")]
    text = cli("report").stdout
    assert "Added an estimated 20.0% to the input bill" in text and "Would have saved an estimated 40.0%" in text


def test_a_saving_on_a_cheap_model_is_weighed_by_its_price(ledger):
    write_rows(ledger, [row(1, usd_per_token=0.01), row(2, requested_model="dear", usd_per_token=0.99, bill_with=100)])
    assert build_report(ledger).real.bill_saved == pytest.approx(0.004)
    write_rows(ledger, [row(3, requested_model="unpriced")])
    found = build_report(ledger).as_json()
    assert (found["weighed_in"], found["unpriced"], found["usd_saved"]) == ("tokens", 1, pytest.approx(0.4))


def test_a_repeated_batch_or_transaction_counts_once(home, database):
    ledger = databases_of(home).ledger

    class Repeating:
        query = staticmethod(ledger.query)

        def write(self, statements):
            ledger.write(statements)
            ledger.write(statements)

    write_rows(Repeating(), [row(1), row(2)])
    write_rows(ledger, [row(1), row(2), row(3)])
    assert build_report(ledger).real.requests == 3
    assert ledger.query("SELECT requests FROM conversation_totals") == [(3,)]
    assert [(it.requests, it.bill) for it in spend_by_cause(ledger)] == [(3, 180)]
    assert report_of_this_process(ledger).real.requests == 3
    assert report_of_requests(ledger, ["rq_1", "rq_1", "rq_9"]).real.requests == 1


moments = st.builds(
    lambda *parts: 20_000 * DAY + sum(parts),
    *[st.sampled_from([0, size, 2 * size]) for size in (DAY, 3_600, 60, 29.75)],
)


@settings(max_examples=25)
@given(st.lists(st.tuples(moments, st.sampled_from("ab")), max_size=30), moments, st.sampled_from([60, 21_600, DAY]))
def test_totals_equal_the_rows_from_any_moment_on(tmp_path_factory, made, since, step):
    sql = in_files(tmp_path_factory.mktemp("ledger")).ledger
    rows = [row(number, at, caller=caller, bill_with=number) for number, (at, caller) in enumerate(made)]
    write_rows(sql, rows[::2])
    write_rows(sql, rows)
    wanted = [it.id for it in rows if it.time >= since and it.caller == "a"]
    assert astuple(build_report(sql, since, "a", step).real) == astuple(report_of_requests(sql, wanted).real)
    assert sorted(it.id for it in all_rows(sql, since, "a")) == sorted(wanted)


def test_since_takes_a_duration_or_a_date_and_refuses_a_bare_number(ledger, cli):
    write_rows(ledger, [row(1, time.time() - 9 * DAY), row(2)])
    assert [report(cli, "--since", when)["requests"] for when in ("7d", "2001-01-01")] == [1, 2]
    refused = cli("report", "--since", "7")
    assert (refused.returncode, "7d" in refused.stderr) == (2, True)


def test_exported_names_stay_text(cli, tmp_path, database, home):
    names = ["=1+1", " @x", "a;-2", 'mödel,"q"']
    write_rows(databases_of(home).ledger, [row(n, requested_model=name, bill_with=-1) for n, name in enumerate(names)])
    cli("export", "--format", "csv", "--output", "rows.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "rows.csv").read_text(encoding="utf-8-sig"))))
    assert [it["requested_model"] for it in rows] == ["'=1+1", "' @x", "a;'-2", names[3]]
    assert rows[0]["bill_with"] == "-1.0"
    assert cli("export", "--output", "rows.csv").returncode == 2
    assert [it["requested_model"] for it in json.loads(cli("export", "--format", "json").stdout)] == names


def test_old_days_go_whole_and_counters_do_not_fall(home, cli, database):
    ledger = databases_of(home).ledger
    old = row(1, time.time() - 400 * DAY, conversation="cv_old")
    write_rows(ledger, [old, row(2), row(3, caller="ann", requested_model='a"\\b')])

    def counted():
        samples = (
            it
            for family in text_string_to_metric_families(metrics_text(ledger, None).decode())
            for it in family.samples
        )
        return {it.labels["model"]: it.value for it in samples if it.name == "gateway_requests_total"}

    assert "Would delete 1 request" in cli("ledger", "cleanup").stdout
    assert build_report(ledger).real.requests == 3
    cli("ledger", "cleanup", "--apply")
    assert (build_report(ledger).real.requests, len(list(all_rows(ledger)))) == (2, 2)
    assert counted() == {"m": 2, 'a"\\b': 1}
    cli("ledger", "reset", "--apply", "--caller", "local")
    assert (counted(), [it.id for it in all_rows(ledger)]) == ({"m": 2, 'a"\\b': 1}, ["rq_3"])
