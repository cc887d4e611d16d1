import re
from dataclasses import replace
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cortex.caching.counterfactual import Head, Side, projected_usage
from cortex.model.accounts import Prices, modelled_usage
from cortex.model.conversation import Thinking
from cortex.model.prompt import Options
from cortex.settings.profiles import Profile
from cortex.settings.tuning import Tuning
from tests.support.talk import PRICED, Talk, prose, text_of_entry

BOUND = replace(PRICED, profile=Profile(binds_thinking=True))
THOUGHT = (Thinking("A signed thought.", 200),)


def savings(talk, prices=PRICED.prices):
    """For each request, the share of the bill that was saved if the conversation ended there."""
    bill = prices.input_bill
    direct = accumulate(bill(modelled_usage(routed.own)) for routed in talk.routes)
    through = accumulate(bill(modelled_usage(routed.size)) for routed in talk.routes)
    return [1 - paid / whole for whole, paid in zip(direct, through, strict=True)]


def test_a_short_conversation_is_left_alone():
    talk = Talk().work(15)
    assert all(routed.entries is None and routed.reasons for routed in talk.routes)


def test_a_long_conversation_folds_rarely_and_halves_its_bill():
    talk = Talk().work(150)
    assert 3 <= len(talk.folds) <= 15
    assert savings(talk)[-1] > 0.5
    for at, (before, after) in enumerate(pairwise(talk.routes), 1):
        if before.entries and at not in talk.folds:
            assert after.entries[: len(before.entries)] == before.entries
        assert after.draft.plan.frontier <= max(at + 1 - 6, 0)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([1, 30, 100, 900]), min_size=40, max_size=70), st.sampled_from([0.02, 0.04, 0.1]))
def test_no_ending_loses_more_than_the_risk(sizes, risk):
    talk, unfolded = Talk(tuning=Tuning(fold_risk=risk, min_fold_tokens=0)), Talk(tuning=Tuning(min_fold_tokens=10**8))
    for at, lines in enumerate(sizes):
        for each in (talk, unfolded):
            each.use("write", path=f"file{at}.txt", content=prose(f"file {at}", lines))
    assert all(saved >= floor - risk - 0.002 for saved, floor in zip(savings(talk), savings(unfolded), strict=True))


def test_the_risk_holds_at_the_price_of_the_one_hour_cache():
    short, long = (Talk(options=Options(cache_lifetime=name)).work(60) for name in ("", "1h"))
    assert short.folds[0] < long.folds[0]
    assert min(savings(long, Prices(read=0.1, write=2))[20:]) >= -Tuning().fold_risk - 0.005


def test_more_risk_folds_sooner():
    careful, bold = (Talk(tuning=Tuning(fold_risk=risk, min_fold_tokens=0)).work(50) for risk in (0.04, 1))
    assert bold.folds[0] < careful.folds[0]
    assert min(savings(bold)[8:]) < -0.05 < min(savings(careful)[8:])


def test_a_cold_cache_makes_the_fold_free():
    talk = Talk().work(16)
    assert not talk.ask(idle_s=60).revision
    assert "cold" in talk.ask(idle_s=10**6).reasons[0]
    assert talk.plan.frontier == 10


@pytest.mark.parametrize("expires", [True, False])
def test_a_lifetime_that_is_only_a_minimum_makes_no_fold_free(expires):
    talk = Talk(replace(PRICED, profile=Profile(cache_lifetime=1_800, cache_expires=expires))).work(16)
    assert bool(talk.ask(idle_s=1_860).revision) == expires


def test_an_estimate_pays_for_the_hours_head_whenever_it_must_be_written():
    model = replace(PRICED, profile=Profile(cache_lifetime=300, cache_expires=True))
    talk = Talk(model, options=Options(head_is_marked=True)).work(16)
    for pause_s, read, long_written in [(600, 0, 500), (600, 500, 0), (4_000, 0, 500)]:
        routed = talk.ask(idle_s=pause_s)
        without = modelled_usage(routed.own, 1, True)
        with_gateway = Side(routed.size, routed.warmth, routed.keeps_head, routed.buys_head)
        usage = projected_usage(without, Side(routed.own, routed.own_warmth), with_gateway, Head(500))
        assert (usage.cache_read, usage.long_cache_write) == (read, long_written)


def test_a_fold_comes_before_a_price_tier():
    talk = Talk(replace(PRICED, prices=Prices(write=1.25, tier_start=22_000))).work(40)
    assert max(routed.size.tokens for routed in talk.routes) < 22_000


@pytest.mark.parametrize("chance", [lambda talk: talk.turn("Done.", "Go on.", THOUGHT), lambda talk: talk.work(1)])
def test_bound_thinking_folds_when_no_open_call_needs_it_and_all_of_it_leaves(chance):
    talk = Talk(BOUND).work(60, said=THOUGHT)
    assert not talk.folds
    assert "open call needs its thinking" in talk.last.reasons[0]
    chance(talk)
    assert talk.folds == [60]
    assert all(entry.drop_thinking for entry in talk.entries if "A signed thought." in text_of_entry(entry))


@settings(max_examples=10)
@given(st.lists(st.booleans(), min_size=60, max_size=80))
def test_the_call_being_answered_keeps_its_thinking_and_such_folds_are_rare(thinks):
    talk = Talk(BOUND)
    for has_thought in thinks:
        talk.work(1, said=THOUGHT if has_thought else ())
        assert talk.entries[-2] is talk.messages[-2] or not has_thought
    assert len(talk.folds) <= len(thinks) / 10


def test_a_thinking_budget_is_named_where_it_blocks_a_fold():
    talk = Talk(BOUND, options=Options(manual_thinking=True)).work(1, said=THOUGHT).work(60)
    assert not talk.folds
    assert "thinking budget" in talk.last.reasons[0]


@pytest.mark.parametrize(("mode", "retired"), [("pace", True), ("auto", False), ("off", False)])
def test_thinking_of_finished_turns_is_retired_in_batches(mode, retired):
    talk = Talk(tuning=Tuning(min_fold_tokens=10**8, thinking=mode, thinking_batch=10_000))
    for _ in range(8):
        talk.turn("Yes.", "More.", (Thinking(prose("thought")),))
    assert sum(bool(routed.revision) for routed in talk.routes) == 2 * retired
    assert talk.plan.thinking_from == 6 * retired


def test_a_large_result_is_folded_as_soon_as_it_may_be_and_is_never_written_twice():
    talk = Talk(tuning=Tuning(fold_risk=1)).work(14).use("bash", prose("the dump", 4_000), command="dump").work(8)
    assert talk.folds == [20]
    assert "the dump" not in talk.view.replace("| line 3999 of the dump", "")


def test_a_fold_that_waits_names_its_threshold():
    talk = Talk(tuning=Tuning(min_fold_tokens=0)).work(10)
    assert re.fullmatch(r"too early to fold: it would remove [\d,]+ tokens, and below [\d,]+ .*", talk.last.reasons[0])
