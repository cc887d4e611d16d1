"""A conversation moves from one wire format to another, and can still reach what the capsule only points to."""

import pytest

from archive.pointer import pointer_to
from gateway.demo.answers import Say
from tests.support.rig import call, eventually, file_text

FACT = "the value 3077"


@pytest.mark.parametrize(("first", "second"), [("messages", "responses"), ("responses", "chat"), ("chat", "messages")])
def test_a_fact_behind_a_capsules_pointer_is_recalled_in_another_format(rig, cli, first, second):
    old = rig.start(budget=16_000, keep_rounds=3).agent(first).user("Audit the files. Never delete a backup.")
    old.read_files(10).step(Say("All ten are read. Next: compare the totals."))
    eventually(lambda: rig.services.databases.archive.query("SELECT 1 FROM conversations WHERE turns = 12"))
    assert cli("capsule", "compile", "--last", "--budget", 1_500, "--output", "out").returncode == 0
    opening = cli("capsule", "resume", "out").stdout
    assert "Never delete a backup." in opening
    assert "compare the totals" in opening
    assert FACT not in opening

    new = rig.start().agent(second, stream=True).user(opening)
    asks = [
        call("recall_context", "by_id", id=pointer_to(file_text(3))),
        call("recall_context", "by_query", query=FACT),
    ]
    rig.say(Say(calls=asks), Say("It is on line 77."))
    assert new.ask().text == "It is on line 77."
    by_id, by_query = rig.last.results
    assert by_id.text == file_text(3)
    assert FACT in by_query.text
    assert rig.provider.requests[-2].usage.input < 2_000
