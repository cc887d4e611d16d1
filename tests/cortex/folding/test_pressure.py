import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archive.pointer import pointer_to
from cortex.folding.compact import compact_json
from cortex.settings.tuning import Tuning
from tests.support.talk import Talk, prose

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(" \n\"\\'aé"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(" a", max_size=3), inner, max_size=3),
)


def test_a_conversation_goes_on_in_a_small_window_without_folding_every_time():
    talk = Talk().within(6_000).turn("Ready.", "Keep the old API.").work(200, lines=30)
    assert max(routed.size.tokens for routed in talk.routes) < 6_000 * 7 / 8
    assert len(talk.folds) < 200 / 4
    assert "Keep the old API." in talk.view
    assert talk.plan.frontier <= 201 - 6


def test_a_result_too_large_to_fit_is_shown_as_head_and_tail():
    huge = prose("the dump", 5_000)
    talk = Talk().within(8_000).use("bash", huge, command="dump")
    assert talk.last.size.tokens < 7_000
    assert all(part in talk.view for part in ("line 0 of", "line 4999 of", pointer_to(huge), "are not shown"))
    assert huge in talk.archive


def test_old_plans_give_way_to_the_window_but_the_users_answers_do_not():
    talk = Talk().within(12_000)
    for number in range(20):
        talk.use("ExitPlanMode", f"The user said: change point {number}", plan=prose(f"plan {number}"))
    talk.work(60, lines=30)
    assert max(routed.size.tokens for routed in talk.routes) < 12_000 * 7 / 8
    assert all(f"The user said: change point {number}" in talk.view for number in range(20))
    assert prose("plan 19") in talk.view


def test_sandboxing_is_opt_in_and_spares_reads_for_longer():
    large = prose("output", 400)
    assert large in Talk().use("bash", large).view
    assert large in Talk(tuning=Tuning(sandbox=True)).use("read", large).view
    view = Talk(tuning=Tuning(sandbox=True)).use("bash", large).view
    assert len(view) < 5_000
    assert pointer_to(large) in view


def test_a_stub_that_refers_to_a_folded_read_gets_its_text_back():
    talk = Talk().use("read", prose("a.py"), path="a.py").work(10).pause()
    assert prose("a.py") not in talk.view
    assert prose("a.py") in talk.use("read", "File unchanged since last read.", path="a.py").view


def test_json_is_compacted_only_on_request_and_never_in_a_file():
    text, compact = '{\n  "price": 1.50,\n  "note": "two  spaces"\n}', Tuning(compact_json=True)
    assert text in Talk().use("lookup", text).view
    assert '{"price":1.50,"note":"two  spaces"}' in Talk(tuning=compact).use("lookup", text).view
    assert text in Talk(tuning=compact).use("read", text, path="package.json").view
    assert text in Talk(tuning=compact).use("bash", text, command="cat package.json").view


@given(st.lists(VALUES, max_size=4))
def test_compacting_keeps_every_value(value):
    assert compact_json(json.dumps(value, indent=2)) == json.dumps(value, separators=(",", ":"))


def test_json_inside_a_string_or_a_python_repr_is_compacted_too():
    inner = json.dumps({"text": json.dumps({"a": [1, "b c"]}, indent=2)}, indent=2)
    tight = json.dumps({"text": '{"a":[1,"b c"]}'}, separators=(",", ":"))
    assert compact_json(f"TextContent(text={inner!r})") == f"TextContent(text={tight!r})"


@pytest.mark.parametrize("text", ["", "a:  b", '{"cut": ', "text='{ not json }'", "[ " * 5_000])
def test_other_text_is_left_as_it_is(text):
    assert compact_json(text) == text
