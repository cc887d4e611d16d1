import json

import pytest

from cortex.agents.actions import Action, with_awaited_commands
from cortex.agents.calls import CallKind
from cortex.agents.material import changes_by_file, material_of
from cortex.agents.outcomes import Verdict
from cortex.model.conversation import Call, Result, Text
from tests.support.talk import Talk

EDIT = {"path": "a.py", "oldText": "x", "newText": "y"}
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** Delete File: b.py\n*** End Patch"


def action(tool, output="", is_error=False, **arguments):
    return Action(Call("c", tool, json.dumps(arguments)), Result("c", output, is_error))


def codex(state, output):
    return f"Chunk ID: 1a\nWall time: 0.1 seconds\nProcess {state}\nOriginal token count: 9\nOutput:\n{output}"


@pytest.mark.parametrize(
    ("tool", "arguments", "kind"),
    [
        ("read_file", {"target_file": "a.py"}, CallKind.READ),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, CallKind.READ),
        ("Grep", {"pattern": "x", "path": "src"}, CallKind.SEARCH),
        ("bash", {"command": "cd src && rg 'a|make' | head"}, CallKind.SEARCH),
        ("bash", {"command": "cat a > b"}, CallKind.COMMAND),
        ("shell", {"command": ["bash", "-lc", "git add . && git commit -m x"]}, CallKind.COMMIT),
        ("apply_patch", {"input": PATCH}, CallKind.EDIT),
        ("Task", {"prompt": "Look."}, CallKind.SUB_AGENT),
        ("TaskUpdate", {"taskId": "1"}, CallKind.TODO),
        ("AskUserQuestion", {}, CallKind.QUESTION),
        ("book_flight", {"to": "OSL"}, CallKind.OTHER),
    ],
)
def test_a_call_has_a_kind(tool, arguments, kind):
    assert action(tool, **arguments).kind is kind


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "reason"),
    [
        ("edit", EDIT, "Could not find the exact text in a.py.", "Could not find the exact text in a.py."),
        ("edit", EDIT, "<tool_use_error>File has not been read.</tool_use_error>", "File has not been read."),
        ("write", {"path": "a.py"}, "EACCES: permission denied", "EACCES: permission denied"),
        ("apply_patch", {"input": PATCH}, "apply_patch verification failed: no", "apply_patch verification failed: no"),
        ("bash", {"command": "go test | tail"}, "ok  a\nFAIL\tshop/b\t0.1s", "FAIL\tshop/b\t0.1s"),
        ("bash", {"command": "git push"}, "fatal: no upstream", "fatal: no upstream"),
        ("bash", {"command": "make"}, "x\n\x1b[31mKeyError: 'a'\x1b[0m\n\nCommand exited with code 2", "KeyError: 'a'"),
        ("shell", {"command": "make"}, '{"output":"a\\nno rule","metadata":{"exit_code":1}}', "no rule"),
        ("exec_command", {"cmd": "tsc"}, codex("exited with code 2", "a.ts(1,2): error X\nbye"), "a.ts(1,2): error X"),
        ("bash", {"command": "bun lint"}, '✖ x is unused\nerror: script "lint" exited with code 1', "✖ x is unused"),
        ("book_flight", {}, "Error: no seats", "Error: no seats"),
    ],
)
def test_a_failure_has_the_line_that_says_why(tool, arguments, output, reason):
    outcome = action(tool, output, **arguments).outcome
    assert (outcome.verdict, outcome.reasons[0]) == (Verdict.FAILED, reason)


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "verdict"),
    [
        ("exec_command", {"cmd": "cd a && make"}, codex("exited with code 0", "built"), Verdict.WORKED),
        ("exec_command", {"cmd": "make | tail"}, codex("exited with code 0", "built"), Verdict.UNKNOWN),
        ("exec_command", {"cmd": "make"}, codex("running with session ID 7", ""), Verdict.UNKNOWN),
        ("exec_command", {"cmd": "rg x"}, codex("exited with code 1", ""), Verdict.UNKNOWN),
        ("bash", {"command": "make"}, "built", Verdict.UNKNOWN),
        ("bash", {"command": "cat log"}, "a\nFAIL b\nexit code 1", Verdict.UNKNOWN),
        ("edit", EDIT, "The file a.py has been updated:\n1 raise error", Verdict.WORKED),
    ],
)
def test_a_call_has_worked_only_where_that_is_known(tool, arguments, output, verdict):
    assert action(tool, output, **arguments).outcome.verdict is verdict


def test_the_end_of_a_long_command_belongs_to_that_command():
    started = action("exec_command", codex("running with session ID 7", ""), cmd="make")
    *_, ended = with_awaited_commands([started, action("write_stdin", codex("exited with code 2", "no"), session_id=7)])
    assert (ended.command, ended.failed) == ("make", True)


def test_a_commit_has_its_message_and_hash():
    command = "git commit -m \"$(cat <<'EOF'\nAdd it\n\nBecause.\n\nCo-Authored-By: x\nEOF\n)\""
    commit = action("bash", "[main 1a2b3c4] Add it\n 1 file changed", command=command).commit
    assert (commit.message, commit.branch, commit.hash) == ("Add it\n\nBecause.", "main", "1a2b3c4")
    assert action("bash", "Exit code 1\nhook failed", command=command).commit is None


def test_changes_are_gathered_under_a_files_fullest_path():
    patched, failed = action("apply_patch", input=PATCH), action("edit", "Error: no", path="c.py", old_string="x")
    scripted, edited = action("bash", command="perl -pi -e 's/a/b/' a.py"), action("write", path="/app/a.py")
    assert changes_by_file([patched, failed, scripted, edited]) == {
        "/app/a.py": [patched, scripted, edited],
        "b.py": [patched],
    }


def test_findings_leave_out_what_only_announces_a_call():
    said = "The lock is held twice. Let me fix that:\nNow I'll run it.\nI'll use a queue because it is simpler."
    (round_,) = Talk().use("bash", said=(Text(said),), command="make").conversation.rounds
    assert material_of(round_, textual=False).findings == [
        "The lock is held twice.",
        "I'll use a queue because it is simpler.",
    ]
