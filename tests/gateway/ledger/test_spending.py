import json
import random
from dataclasses import replace

import pytest

from cortex.spending.advice import advice_for
from cortex.spending.causes import Cause, Miss, Share
from cortex.spending.sums import By, CauseSum, Spend
from gateway.ledger.listing import Selection, conversation_page, request_page
from gateway.ledger.report import build_report
from gateway.ledger.rollups import WEEK
from gateway.ledger.rows import Detail, LedgerRow, write_rows
from gateway.ledger.spending import spend_by, spend_by_cause
from gateway.ledger.wording import iso_time
from gateway.storage.databases import databases_of
from gateway.storage.retention.ledger import prune

DAY = 86_400
START = 20_000 * DAY
NAME_IN = {
    By.DAY: lambda row: iso_time(row.time)[:10],
    By.MODEL: lambda row: row.requested_model,
    By.PROJECT: lambda row: row.project,
    By.CLIENT: lambda row: row.client,
    By.CALLER: lambda row: row.caller,
    By.CONVERSATION: lambda row: row.conversation,
}


def made_up(number, chance):
    bill, talk = chance.uniform(1, 99), chance.randrange(6)
    causes = [Share(Cause.HISTORY, chance.choice("ab"), bill), Share(Cause.OUTPUT, "", 5)]
    return LedgerRow(
        f"rq_{number}",
        START + chance.uniform(0, 3 * DAY),
        caller=("local", "ann")[talk % 2],
        conversation=f"cv_{talk}",
        format="chat",
        mode=chance.choice(["observe", "intervene"]),
        requested_model=chance.choice("mn"),
        decision=chance.choice(["pass", "pass", "renew"]),
        input_tokens=100,
        bill_with=bill,
        bill_without=bill,
        output_bill=5,
        usd_per_token=0.5,
        cost=(bill + 5) / 2,
        project=("", "100%_jam", "Pickles")[talk % 3],
        client=("codex", "pi")[talk // 3],
        detail=Detail(causes=causes if number % 9 else []),
    )


@pytest.fixture
def rows(home, database):
    chance = random.Random(1)
    rows = [made_up(number, chance) for number in range(300)]
    write_rows(databases_of(home).ledger, rows[::2])
    write_rows(databases_of(home).ledger, rows)
    return rows


def test_every_breakdown_equals_the_rows_from_any_moment_on(home, rows):
    sql = databases_of(home).ledger
    for since, caller in ((None, None), (START + DAY, "ann"), (START + 100_001.5, None), (rows[7].time, "local")):
        wanted = [row for row in rows if row.time >= (since or 0) and caller in (None, row.caller)]
        for by, name_in in NAME_IN.items():
            groups = spend_by(sql, by, since, caller)
            expected = {name: sum(it.cost for it in wanted if name_in(it) == name) for name in map(name_in, wanted)}
            assert {group.name: group.spend.usd_spent for group in groups} == pytest.approx(expected)
            assert [group.name for group in groups] == sorted(expected, key=expected.get, reverse=True)
        assert sum(it.usd for it in spend_by_cause(sql, since, caller)) == pytest.approx(sum(it.cost for it in wanted))


def test_weekly_totals_equal_the_rows_also_when_a_week_is_pruned_in_part(home, database):
    chance, sql = random.Random(2), databases_of(home).ledger
    rows = [replace(made_up(number, chance), time=START + number * DAY / 3) for number in range(90)]
    write_rows(sql, rows)
    week = START // WEEK * WEEK + WEEK
    for before in (0, week, week + 2 * DAY, week + 2 * DAY, week + 10 * DAY):
        prune(sql, before)
        for since in (None, week + 3.5 * DAY):
            spent = pytest.approx(sum(row.cost for row in rows if row.time >= max(before, since or 0)))
            assert build_report(sql, since, step=WEEK).spend.usd_spent == spent
            assert sum(group.spend.usd_spent for group in spend_by(sql, By.PROJECT, since)) == spent
            assert sum(cause.usd for cause in spend_by_cause(sql, since)) == spent


def test_the_command_prints_a_breakdown_and_the_cost_of_renewals(rows, cli):
    found = json.loads(cli("report", "--by", "project", "--json").stdout)
    assert sum(group["usd_spent"] for group in found["groups"]) == pytest.approx(found["usd_spent"])
    renewals = [row for row in rows if (row.mode, row.decision) == ("intervene", "renew")]
    assert found["intervene"]["usd_renewals"] == pytest.approx(sum(row.bill_with / 2 for row in renewals))
    text = cli("report", "--by", "conversation", "--limit", 4).stdout
    assert text.count("cv_") == 4 and "2 more" in text and f"{len(renewals)} cache renewals, which cost $" in text
    cli("ledger", "reset", "--apply")
    emptied = json.loads(cli("report", "--by", "client", "--json").stdout)
    assert emptied["groups"] == emptied["causes"] == []


def test_lists_are_searched_sorted_and_paged(home, rows):
    sql = databases_of(home).ledger
    pages = [request_page(sql, Selection(order="spent", page=page, page_size=150)) for page in (1, 2)]
    assert [row.id for page in pages for row in page.items] == [it.id for it in sorted(rows, key=lambda it: -it.cost)]
    assert [page.has_more for page in pages] == [True, False]

    def found(**fields):
        return {it.id for it in conversation_page(sql, Selection(**fields)).items}

    assert found(search="pickles CODEX") == {"cv_2"}
    assert found(search="%") == found(project="100%_jam") == {"cv_1", "cv_4"}
    assert found(search="pi", caller="ann") == {"cv_3", "cv_5"}
    assert {row.conversation for row in request_page(sql, Selection(search="pickles codex")).items} == {"cv_2"}
    assert [row.id for row in request_page(sql, Selection(search="rq_7")).items] == ["rq_7"]
    assert not request_page(sql, Selection(search="rq_1", caller="nobody")).items


def test_advice_is_the_best_three_that_the_figures_support():
    def miss(reason, requests, usd):
        return CauseSum(Cause.CACHE_MISS, reason, requests, usd=usd)

    unsupported = [
        miss(Miss.EXPIRED, 50, 30),
        miss(Miss.UNEXPLAINED, 50, 30),
        miss(Miss.OTHER_MODEL, 1, 20),
        miss(Miss.NO_MARKERS, 50, 1),
        CauseSum(Cause.TOOL_DEFINITIONS, "wiki", 50, uses=1, usd=9),
        CauseSum(Cause.TOOL_DEFINITIONS, "", 50, usd=9),
    ]
    assert advice_for(Spend(usd_spent=100, usd_would_save=-5), unsupported) == []
    supported = [miss(Miss.SYSTEM_CHANGED, 9, 4), miss(Miss.TOOLS_CHANGED, 9, 7), miss(Miss.HISTORY_CHANGED, 9, 3)]
    advice = advice_for(Spend(usd_spent=100, usd_would_save=5), unsupported + supported)
    assert [it.usd for it in advice] == [7, 5, 4] and "mode intervene" in advice[1].step
