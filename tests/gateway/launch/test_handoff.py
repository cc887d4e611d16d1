import json
import os
import subprocess
import sys

import pytest

from tests.support.logs import ClaudeLog, codex_header, codex_turn, save


@pytest.fixture
def logs(launch, tmp_path):
    """Each is newer than the one before."""

    def add(name, lines):
        path = save(launch.user / name, lines)
        moment = 1_700_000_000 + len(list(launch.user.rglob("*.jsonl")))
        os.utime(path, (moment, moment))

    def claude(name, ask, **fields):
        log = ClaudeLog(ask, name, **{"cwd": str(tmp_path)} | fields)
        return log.work(2).say().lines

    add(
        ".codex/sessions/rollout-1-old.jsonl", [codex_header("old", cwd=str(tmp_path)), *codex_turn("Oil the gate.", 1)]
    )
    add(".claude/projects/p/mine.jsonl", claude("mine", "Count the bolts."))
    add(".claude/projects/p/mine/subagents/agent-1.jsonl", claude("mine", "An errand.", isSidechain=True, agentId="1"))
    add(".claude/projects/p/empty.jsonl", ClaudeLog("Never answered.", "empty", cwd=str(tmp_path)).lines)
    add(".claude/projects/q/other.jsonl", claude("other", "Paint the shed.", cwd=f"/elsewhere/{tmp_path.name}"))


def hand_over(launch, cli, *arguments):
    launch.install("codex")
    done = cli("handoff", "codex", *arguments, env=launch.variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["arguments"][-1], done.stderr


def test_the_latest_conversation_of_this_folder_is_named_and_handed_over(launch, cli, logs):
    prompt, said = hand_over(launch, cli, "--budget", 1, "--", "exec", "Go on.")
    assert "Taking the claude-code conversation mine, last used" in said
    assert "Count the bolts." in prompt and prompt.endswith(" Go on.")


def test_a_clients_own_id_names_a_conversation(launch, cli, logs):
    assert "Oil the gate." in hand_over(launch, cli, "--from", "old")[0]
    assert cli("capsule", "compile", "other", "--output", "out", env=launch.variables).returncode == 0
    assert "Paint the shed." in cli("capsule", "resume", "out").stdout
    unknown = cli("handoff", "codex", "--from", "ol", env=launch.variables)
    assert (unknown.returncode, "no conversation has this id" in unknown.stderr) == (2, True)


def test_last_goes_up_to_the_root_of_the_repository_and_never_into_another_project(launch, logs, tmp_path):
    (tmp_path / "src").mkdir()

    def compile_last():
        command = [sys.executable, "-m", "gateway", "capsule", "compile", "--last", "--output", "out"]
        environment = os.environ | launch.variables | {"HOME": str(tmp_path.parent)}
        environment["CLAUDE_CONFIG_DIR"] = str(launch.user / ".claude")
        return subprocess.run(
            command, cwd=tmp_path / "src", env=environment, capture_output=True, text=True, check=False
        )

    assert "found no conversation of" in compile_last().stderr
    (tmp_path / ".git").mkdir()
    assert "conversation mine" in compile_last().stderr


def test_a_command_that_takes_no_capsule_is_refused_first(cli):
    done = cli("handoff", "vim")
    assert (done.returncode, "choose one of aider, claude" in done.stderr) == (2, True)
