import json

import pytest

from archive.pointer import pointer_to
from tests.support.rig import file_text

CLAUDE = {"User-Agent": "claude-cli/2.1.358 (external, cli)", "X-Claude-Code-Session-Id": "s-1"}


@pytest.fixture
def agent(rig):
    agent = rig.start(budget=8_000, keep_rounds=1).agent("messages", model="claude-sonnet-4-6", headers=CLAUDE)
    return agent.user("<system-reminder>Be brief.</system-reminder>Count\nthe jars \x1b[2J")


def test_a_request_shows_the_very_packets_that_it_carried(rig, cli, agent):
    agent.read_files(5)
    earlier, sent = agent.request_id, rig.last.text
    agent.read_files(5)
    rig.start()
    shown, latest = (json.loads(cli("inspect", it, "--prompt", "--json").stdout) for it in (earlier, "s-1"))
    assert shown["packets"] and all(packet["text"] in sent for packet in shown["packets"])
    assert sent.count("<archived-rounds range") == len(shown["packets"]) and shown["working_set"] in sent
    assert latest["id"] == agent.request_id and latest["packets"][-1]["last"] > shown["packets"][-1]["last"]
    assert {"pointer": pointer_to(file_text(1)), "tool": "read", "target": "file1.txt"} in shown["packets"][0][
        "pointers"
    ]
    text = cli("inspect", earlier, "--prompt").stdout
    assert shown["packets"][0]["text"] in text
    pointers = " ".join(text.partition("Its pointers")[2].partition("\n\n")[0].split())
    assert f"{pointer_to(file_text(1))} read file1.txt" in pointers
    assert "log of these rounds" in pointers
    assert "carried no packet" in cli("inspect", rig.rows()[0].id, "--prompt").stdout


def test_a_conversation_is_found_by_either_id_and_titled_from_the_archive(rig, cli, agent):
    agent.read_files(5)
    rows = rig.start().rows(5)
    text = cli("inspect", rows[0].conversation).stdout
    assert text == cli("inspect", "s-1").stdout
    assert "Count the jars" in text and "\x1b" not in text and all(row.id in text for row in rows)
    [group] = json.loads(cli("report", "--by", "conversation", "--json").stdout)["groups"]
    assert (group["name"], group["client"], group["requests"]) == (rows[0].conversation, "claude-code", 5)
    assert group["title"].startswith("Count the jars") and "jars" not in cli("export", "--format", "json").stdout
    unknown = cli("inspect", "cv_0")
    assert unknown.returncode == 1 and "no request or conversation cv_0" in unknown.stderr


def test_a_request_that_was_made_to_fit_has_no_saving(rig, cli):
    rig.start(window=8_000, keep_rounds=1).agent("chat").read_files(7)
    fitted = [row for row in rig.rows(7) if row.made_to_fit]
    assert fitted and all(row.bill_without == row.bill_with for row in fitted)
    assert f"Made to fit: {len(fitted)} request" in cli("report").stdout
    text = cli("inspect", fitted[0].id).stdout
    assert "Made to fit" in text and "Saved" not in text
