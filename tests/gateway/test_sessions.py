"""What goes by a client's own id and folder: the status line, `--last`, and naming a conversation."""

import json
import re
import subprocess
import sys

import pytest

from gateway.demo.answers import Say
from tests.support.rig import call, eventually, file_text


@pytest.fixture
def talk(rig):
    """As Claude Code does, with a gateway that folds early."""
    rig.start(budget=12_000, keep_rounds=1)

    def talk(session, folder, rounds, mode="intervene", model="claude-sonnet-4-6"):
        headers = {"user-agent": "claude-cli/2.1", "x-claude-code-session-id": session, "x-gateway-mode": mode}
        messages = [{"role": "user", "content": f"Do the work of {session}."}]
        body = {
            "model": model,
            "max_tokens": 99,
            "system": f" - Primary working directory: {folder}",
            "tools": [{"name": "read", "input_schema": {"type": "object"}}],
            "messages": messages,
        }
        for number in range(rounds):
            rig.say(Say("", [call("read", f"{session}_{number}", path=f"{number}.txt")]))
            reply = rig.post("messages", body, headers=headers)
            result = {"type": "tool_result", "tool_use_id": f"{session}_{number}", "content": file_text(number)}
            messages += [
                {"role": "assistant", "content": reply.json()["content"]},
                {"role": "user", "content": [result]},
            ]
        row = rig.row(reply.headers["x-gateway-request-id"])
        if mode == "intervene":
            stored = "SELECT 1 FROM conversations WHERE id = ? AND turns > 0"
            eventually(lambda: rig.services.databases.archive.query(stored, (row.conversation,)))
        return row

    return talk


def status_line(cli, session, **fields):
    return cli("statusline", stdin=json.dumps({"session_id": session} | fields)).stdout.strip()


def test_the_status_line_has_this_conversations_figures_and_they_agree_with_the_report(database, talk, cli):
    assert status_line(cli, "one") == "gateway: no request yet"
    last = talk("one", "/srv/a", 12)
    report = json.loads(cli("report", "--json").stdout)["intervene"]
    talk("two", "/srv/a", 2, mode="observe")
    talk("three", "/srv/a", 1, model="scripted")
    context, spent, saved, fold = status_line(cli, "one").split(" · ")
    assert (context, fold) == (f"context {last.input_tokens / 1_000:.0f}k", "folded just now")
    amounts = [float(re.sub(r"[^-\d.]", "", figure)) for figure in (spent, saved)]
    assert amounts == pytest.approx([report["usd_spent"], report["usd_saved"]], abs=0.005)
    assert re.search(r"would save \S+ · observing$", status_line(cli, "two"))
    usage = {"current_usage": {"input_tokens": 400, "cache_read_input_tokens": 61_000}}
    assert status_line(cli, "three", context_window=usage) == "context 61k · price unknown · no fold yet"


def test_the_status_line_loads_no_library_and_names_its_faults(cli, home):
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "statusline", "--home", home]
    done = subprocess.run(command, input='{"session_id": "one"}', capture_output=True, text=True, check=True)
    assert not re.search("typer|pydantic|msgspec|httpx", done.stderr)
    assert not home.exists()
    assert [cli("statusline", stdin=text).returncode for text in ("", "[]", '{"session_id": 1}')] == [2, 2, 2]
    home.mkdir()
    (home / "ledger.db").write_bytes(b"not a database" * 100)
    assert status_line(cli, "one") == "gateway: no figures (file is not a database); see gateway doctor"


def test_last_stays_in_its_project_and_either_id_names_a_conversation(rig, talk, cli, tmp_path):
    def goal(*arguments):
        done = cli("capsule", "compile", *arguments, "--output", "out", env={"HOME": str(tmp_path / "user")})
        return (
            re.search(r"the work of (\w+)", (tmp_path / "out/resume.md").read_text("utf-8"))[1]
            if not done.returncode
            else done.stderr
        )

    elsewhere = talk("theirs", f"/elsewhere/{tmp_path.name}", 2)
    assert "found no conversation of" in goal("--last")
    talk("mine", tmp_path, 2)
    talk("later", "/srv/b", 2)
    assert [goal(name) for name in ("--last", "theirs", elsewhere.conversation)] == ["mine", "theirs", "theirs"]
    page = rig.http.get(f"{rig.url}/dashboard/conversations/theirs", headers=rig.as_owner)
    assert elsewhere.conversation in page.text
    assert cli("archive", "forget", "theirs").returncode == 0
    assert "the archive holds no" in goal(elsewhere.conversation)
