"""Real clients, started by `gateway run`, against the scripted provider."""

from itertools import pairwise

import pytest

from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.provider import ScriptedProvider
from gateway.ledger.rows import Purpose
from gateway.runtime.server import running
from tests.gateway.launch.tunnel import tunnel_to
from tests.real import desk as clients
from tests.real.task import FACT, PROMPTS, Task, lay_out

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

BOUND_MODEL = "claude-opus-5-5"
SETUPS = [
    *((client, wire) for client in ("pi", "opencode") for wire in ("chat", "messages", "responses")),
    ("codex", "gpt-5.5"),
    ("codex", "gpt-6.1-sol"),
    ("claude", "claude-sonnet-4-6"),
    ("claude", BOUND_MODEL),
]


@pytest.mark.parametrize(("name", "variant"), SETUPS)
def test_a_long_task_is_folded_and_recalled_out_of_the_clients_sight(desk, tmp_path, name, variant):
    lay_out(desk.work)
    task = Task(name, desk.work)
    provider = ScriptedProvider(task, binds_thinking=variant == BOUND_MODEL)
    with running(provider) as url, tunnel_to(url, tmp_path) as variables:
        desk.environment |= variables
        # With Anthropic's own URL, the run turns on Claude Code's tool search.
        client = getattr(clients, name)(desk, None if variant == BOUND_MODEL else url, variant)
        outputs = [desk.run(client.turn(prompt, first=prompt is PROMPTS[0])) for prompt in PROMPTS]

    rows = desk.rows()
    main = [row for row in rows if row.conversation == rows[-1].conversation]
    folds = [row for row in main if row.decision == "fold"]
    assert provider.rejections == []
    assert FACT in outputs[-1]
    assert "Saved an estimated" in outputs[-1]
    assert (desk.work / "notes.txt").read_text(encoding="utf-8") == "colour: blue\n"
    assert len(folds) >= 2
    assert {FACT in text for text in task.recalled} == {True}
    assert desk.client_has_seen("Let me look that up.")
    assert not desk.client_has_seen(RECALL_TOOL.name)
    assert len(task.errands) == (0 if name == "pi" else 2)
    assert [(row.status, row.detail.defects, row.detail.warnings) for row in rows] == [("ok", [], [])] * len(rows)

    legs = [(row, leg) for row in main for leg in row.detail.rounds]
    assert {leg.purpose for _, leg in legs} == {Purpose.ANSWER, Purpose.RECALL}
    assert len(legs) == len(task.main)
    # Only a fold may cost the cache: a reset fold or a lost hidden round would show here.
    for (before, after), (row, leg) in zip(pairwise(task.main), legs[1:], strict=True):
        if not (row.decision == "fold" and leg.purpose is Purpose.ANSWER):
            assert after.usage.cache_read >= before.usage.input, (row.decision, row.detail.features["rounds"])
    assert task.main[-1].usage.input < 0.7 * main[-1].detail.features["own_tokens"]
