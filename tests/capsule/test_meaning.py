"""The next model can tell from a capsule what the task is, what was decided, what failed and what comes next."""

import pytest

from capsule.audit import faults
from capsule.continuation import compile_capsule
from capsule.extract import extract
from capsule.passages import Source
from capsule.pcsf.create import create
from capsule.pcsf.syntax import check
from capsule.records import Kind, Status, Voice
from cortex.model.conversation import Call, Message, Result, Role, Text
from tests.capsule.talk import GOAL, call, compiled, found, reply, section, user

PLAN = "# Export\n1. Add a writer for CSV.\n2. Stream the rows."
REJECTED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
EDIT = call("Write", file_path="/app/export.py", content="def write_rows(): ...")
SECOND_TASK = user("Add a weekly export of the readings.")


def test_it_leads_with_the_current_task_and_its_approved_plan():
    messages = GOAL + reply("Built.") + SECOND_TASK + call("ExitPlanMode", "User has approved your plan.", plan=PLAN)
    messages += EDIT + reply("Done.") + user("why is the writer streaming rows?") + reply("To save memory.")
    prompt = compiled(messages).prompt
    order = ["## Goal", "weekly export", "why is the writer", "approved: # Export", "Build an importer"]
    assert sorted(order, key=prompt.index) == order
    assert create(extract(Source(messages)))[0].seed == "Add a weekly export of the readings."


@pytest.mark.parametrize("words", ["commit and push this", "yes, and rename the writer class", "Never use tabs here."])
def test_steering_the_work_sets_no_new_task(words):
    assert list(found(GOAL + EDIT + user(words), Kind.GOAL)) == [GOAL[0].text, words]


@pytest.mark.parametrize("choice", ["let's try 2", "2", "Go with option 2, please"])
def test_a_choice_comes_with_the_option_that_it_picks(choice):
    offer = reply("Three ways:\n1. Poll the folder.\n2. Watch it with inotify.\n3. Use a queue.\nWhich one?")
    for heading in ("Goal", "Decisions"):
        shown = section(GOAL + offer + user(choice) + EDIT, heading)
        assert "Watch it with inotify." in shown and "queue" not in shown


@pytest.mark.parametrize("comment", ["Use tabs, otherwise all good", "No, start again."])
def test_a_comment_on_a_plan_is_neither_a_refusal_nor_an_approval(comment):
    messages = GOAL + call("ExitPlanMode", REJECTED + comment, error=True, plan=PLAN) + EDIT
    plan = section(messages, "The assistant's latest plan")
    assert "Stream the rows." in plan and f"user: {comment}" in plan and "approved" not in plan
    assert not found(messages, Kind.DEAD_END) and not found(messages, Kind.FAILURE)


@pytest.mark.parametrize("objection", ["no, that's horrible.", "That's not what I asked for.", "Please undo that."])
@pytest.mark.parametrize(("before", "named"), [(reply("I made it a global."), "a global"), (EDIT, "export.py")])
def test_a_correction_comes_with_what_it_corrects(objection, before, named):
    messages = GOAL + before + user(objection) + reply("Sorry.")
    corrections = section(messages, "The user's corrections")
    assert objection in corrections and named in corrections
    handed_on = extract(Source(user(compiled(messages).prompt) + reply("Going on."))).records
    assert not [record for record in handed_on if record.voice is Voice.USER and named in record.text]


@pytest.mark.parametrize(
    ("rule", "later", "stands"),
    [
        ("The budget is 18,000.", "Actually the budget is 16,000.", False),
        ("We have a budget of $18,000 for the whole kitchen.", "Actually the budget is 16,000 dollars.", False),
        ("The budget must never exceed 18,000 euros.", "The budget is now 16,000.", False),
        ("Spend at most 18,000.", "Make that 16,000, not 18,000.", False),
        ("The deadline is Friday.", "Wait, the deadline is Monday.", False),
        ("The budget is 18,000.", "Actually the budget for paint is 500.", True),
        ("The budget is 18,000.", "Actually the deadline is 16 May.", True),
        ("The budget is 18,000.", "Actually the budget is 18000, as I said.", True),
    ],
)
def test_a_later_figure_for_the_same_thing_supersedes_the_earlier(rule, later, stands):
    status = found(GOAL + user(rule) + reply("Noted.") + user(later), Kind.CONSTRAINT)[rule]
    assert status is (Status.ACTIVE if stands else Status.SUPERSEDED)


def test_the_rest_of_a_rule_outlives_its_corrected_figure():
    messages = GOAL + user("The budget is 18,000, and never use oak.") + reply("Noted.")
    assert found(messages + user("Actually the budget is 16,000."), Kind.CONSTRAINT) == {
        "The budget is 18,000": Status.SUPERSEDED,
        "[...], and never use oak.": Status.ACTIVE,
    }


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", "  ", "\t", " \u200b"])
def test_unusual_spaces_hide_no_statement(space):
    said = "Fix the export. Never change the public API. I would prefer tabs. Let's use SQLite.".replace(" ", space)
    messages = user(said) + reply("Done.")
    assert [len(found(messages, kind)) for kind in (Kind.CONSTRAINT, Kind.PREFERENCE, Kind.DECISION)] == [1, 1, 1]
    assert not faults(compiled(messages), messages)


def test_git_has_its_branch_commits_and_what_came_after():
    commit = call("Bash", "[export 1a2b3c4] Add export", command='git commit -m "Add export\n\nRows are streamed."')
    messages = GOAL + commit + EDIT + call("Bash", " M export.py", command="git status --short")
    state = section(messages, "Git")
    assert all(part in state for part in ("Branch: export", "after the last commit: export.py", "M export.py"))
    assert "Rows are streamed. => 1a2b3c4" in section(messages, "Commits")
    assert "M export.py" not in section(messages + EDIT, "Git")
    source = Source(messages, git_branch="from-the-log")
    assert "Branch: from-the-log" in compile_capsule(extract(source), source, 3_000).prompt


def test_findings_reports_and_working_commands_are_kept_and_announcements_are_not():
    messages = GOAL + reply("The driver commits each row. Let me look further.")
    messages += call("Task", "The schema has no index.", description="Explore", prompt="Look.")
    messages += call("Bash", "12 passed", command="pytest -q") + reply("Done.")
    prompt = compiled(messages).prompt
    assert all(part in prompt for part in ("commits each row.", "The schema has no index.", "pytest -q => 12 passed"))
    assert "look further" not in prompt


def test_a_clients_line_after_its_notice_is_not_the_users():
    notice = "<task-notification>done</task-notification>\nFull transcript available at: /tmp/tasks/a1.output"
    assert "a1.output" not in compiled(GOAL + reply("Waiting.") + user(notice) + reply("Done.")).prompt


def test_no_line_of_a_private_key_is_quoted_alone():
    line = "MIIEvQIBADANBgkqhkiG/wBAQEFAASCBKcwggSjAgEAAoIBAQC"
    key = f"-----BEGIN PRIVATE KEY-----\n{line}\n-----END PRIVATE KEY-----"
    messages = GOAL + call("Bash", key, command="make key") + call("Write", file_path="/k.pem", content=key)
    assert line[:20] not in compiled(messages + reply("Done.")).to_json()


def test_pcsf_holds_decisions_and_open_work_that_were_only_said():
    messages = GOAL + reply("We agreed on Parquet.\n\nNext steps:\n- Index the timestamps\n- Write the manual")
    messages += user("Postgres it is, then.") + reply("Good.") + user("We still need to order disks.") + reply("Yes.")
    capsule, _ = create(extract(Source(messages)))
    assert [entry.fields[1] for entry in capsule.layer(1)] == ["We agreed on Parquet."]
    assert len(capsule.layer(5)) == 3
    assert "Postgres it is" in str(capsule)


def test_pcsf_leaves_nothing_out_while_it_has_room():
    todos = [{"content": f"Port module {number}", "status": "pending"} for number in range(14)]
    capsule, left_out = create(extract(Source(GOAL + call("TodoWrite", todos=todos) + reply("Listed."))))
    assert not left_out and not check(str(capsule))
    assert all(todo["content"] in str(capsule) for todo in todos)


def test_a_choice_finds_its_option_behind_a_question_about_it():
    messages = GOAL + reply("1. Poll the folder.\n2. Watch it.") + user("how much work is 2?")
    messages += reply("Maybe 2-3 hours.") + user("let's do 2") + EDIT
    assert "Watch it. => user: let's do 2" in section(messages, "Decisions")


def test_a_request_that_adds_to_one_under_way_does_not_replace_it():
    addition = user("The file names need the week number.")
    messages = GOAL + reply("Built.") + SECOND_TASK + call("Grep", pattern="week") + addition + EDIT
    assert list(found(messages, Kind.GOAL)) == [SECOND_TASK[0].text, addition[0].text]


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ("go test ./store | tail -5", Status.DONE),
        ("go vet ./... && go test -race ./... 2>&1", Status.DONE),
        ("go test ./api", Status.ACTIVE),
        ("go test -run TestOne ./...", Status.ACTIVE),
        ("go vet ./...", Status.ACTIVE),
    ],
)
def test_a_failure_is_over_only_when_a_run_that_covers_it_passes(later, status):
    messages = GOAL + call("Bash", "FAIL store", error=True, command="go test ./store") + call("Bash", command=later)
    assert found(messages, Kind.FAILURE) == {"go test ./store": status}


COMMITTED = "[export 1a2b3c4] Add export"


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": "cd /src/app && git worktree add -b export ../trees/export origin/main"},
        {"command": "git fetch && git worktree add --detach '../trees/export'", "workdir": "/src/app"},
        {"command": "git -C /src/app worktree add /src/trees/export -b export"},
    ],
)
def test_a_worktree_is_named_while_it_exists(arguments):
    messages = GOAL + EDIT + call("Bash", **arguments)
    assert "- Worktree added: /src/trees/export" in section(messages, "Git").splitlines()
    assert "Worktree" not in section(messages + call("Bash", command="git worktree remove -f ../trees/export"), "Git")
    assert "Worktree" not in section(GOAL + call("Bash", "fatal: it exists", error=True, **arguments), "Git")


@pytest.mark.parametrize(("folder", "warns"), [("/src/app", True), ("/src/app-2", False), ("/src/app-2/docs", False)])
@pytest.mark.parametrize("git", ["cd /src/app-2 && git", "git -C /src/app-2"])
def test_it_says_when_the_last_call_left_the_folder_of_the_last_commit(git, folder, warns):
    messages = GOAL + call("Bash", COMMITTED, command=f'{git} commit -m "Add export"')
    state = section(messages + call("Bash", command="ls", workdir=folder), "Git")
    assert "The last commit was made in /src/app-2" in state
    assert (f"the last call ran in {folder}." in state) is warns


def test_the_last_call_comes_with_the_words_that_led_to_it():
    search = call("Bash", "a.yaml", command="find . -name '*.yaml'")
    announced = GOAL + reply("I need a sample to try it on.") + search
    assert "the assistant said in #2: I need a sample to try it on." in section(announced, "Next action")
    assert "This call has no result" in section(announced[:-1], "Next action")
    silent = announced + reply("Built.") + SECOND_TASK + search
    assert "working on the user's #6: Add a weekly export" in section(silent, "Next action")
    assert not faults(compiled(announced), announced) and not faults(compiled(silent), silent)


def test_the_goal_says_which_requests_an_answer_followed():
    messages = GOAL + EDIT + reply("Built.") + user("and push it") + reply("I will look at the remote.") + EDIT
    assert section(messages, "Goal").splitlines()[1:] == [
        f"- #1 (an answer followed) {GOAL[0].text}",
        "- #5 and push it",
    ]
    assert set(found(messages + reply("Pushed."), Kind.GOAL).values()) == {Status.ANSWERED}
    assert found(user(compiled(messages).prompt) + EDIT, Kind.GOAL) == {GOAL[0].text: Status.ACTIVE}


@pytest.mark.parametrize(
    "start", ["09:15:02.118 net.c:40", "[2026-03-01 09:15:02]", "ts=2026-03-01T09:15:02Z", "[WARN]"]
)
def test_a_pasted_log_makes_no_rule(start):
    pasted = f"Make sure the login works:\n\nToken for the vault: x\n{start} keys must be rotated\nNever log a token."
    assert list(found(GOAL + user(pasted), Kind.CONSTRAINT)) == ["Make sure the login works:", "Never log a token."]


def test_an_earlier_request_loses_its_routine_log_lines_first():
    noise = "\n".join(f"09:15:02.{number:03} sent chunk {number} of the upload" for number in range(200))
    pasted = f"It hangs:\n{noise}\n09:15:03.000 error: peer closed\nonly on Mondays\n{noise}"
    messages = GOAL + reply("Built.") + user(pasted) + reply("Mended.") + SECOND_TASK + EDIT
    shown = section(messages, "The conversation")
    assert "peer closed" in shown and "only on Mondays" in shown and "sent chunk" not in shown
    assert not faults(compiled(messages), messages)


@pytest.mark.parametrize(
    ("said", "decides"),
    [
        (reply("Now switch to the release branch for the fix:"), False),
        (user("switch to main and pull"), False),
        (user("please use the frontend design review skill"), False),
        (user("Use a subagent for that."), False),
        (user("Switch to Postgres."), True),
        (user("Use YAML for the skill."), True),
        (user("We decided to use one worktree per ticket."), True),
        (reply("Switching to a queue, because polling misses files."), True),
    ],
)
def test_an_order_about_where_or_how_to_work_is_no_decision_and_no_task(said, decides):
    messages = GOAL + EDIT + said + EDIT
    assert bool(found(messages, Kind.DECISION)) is decides
    assert next(iter(found(messages, Kind.GOAL))) == GOAL[0].text


REVIEW = "You are an expert reviewer. Follow these steps:\n1. If there is no number, use the list.\n" + (
    "Keep your review concise. " + "Read each hunk with care. " * 20
)


@pytest.mark.parametrize("later", [REVIEW, "[lint:go] main.go:45:9: error returned is unwrapped\n" * 12])
def test_a_stored_prompt_or_a_pasted_log_adds_to_the_task_and_sets_no_rule(later):
    messages = GOAL + EDIT + reply("It is built.") + user(later) + reply("It looks sound.")
    assert "Build an importer" in section(messages, "Goal").splitlines()[1]
    assert not found(messages, Kind.CONSTRAINT) | found(messages, Kind.DECISION)


def test_what_is_typed_in_the_middle_of_the_work_does_not_replace_its_task():
    goal = section(GOAL + EDIT + user("The naming of these wire helpers smells.") + EDIT, "Goal")
    assert goal.index("Build an importer") < goal.index("wire helpers")


@pytest.mark.parametrize(
    ("rule", "later", "holds"),
    [
        ("Do not change the code just yet.", user("Go ahead.") + EDIT, False),
        ("Do not change the code just yet.", EDIT, True),
        ("Do not change the schema yet.", user("Go ahead.") + EDIT, True),
    ],
)
def test_a_not_yet_ends_with_the_changes_that_were_asked_for(rule, later, holds):
    assert (rule in found(GOAL + user(rule) + reply("Here is how.") + later, Kind.CONSTRAINT)) == holds


def test_a_rule_is_whole_though_its_line_was_wrapped():
    rule = "Whatever else you change in the importer or in its tests, do not rename the\npublic functions."
    assert list(found(GOAL + reply("Yes?") + user(rule), Kind.CONSTRAINT)) == [rule.replace("\n", " ")]


@pytest.mark.parametrize(("ending", "is_idle"), [("It is built.", True), ("Shall I add an index?", False)])
def test_it_says_when_nothing_is_under_way(ending, is_idle):
    assert ("None is under way" in section(GOAL + EDIT + reply(ending), "Next action")) == is_idle


def test_it_says_what_became_of_the_commits_and_of_the_failures_before_them():
    commit = call("bash", "[main 1a2b3c4] Add it", command="git commit -m 'Add it'")
    messages = GOAL + call("bash", "no such table", error=True, command="make seed") + commit
    assert "(before the last commit) make seed" in section(messages, "Calls that failed")
    assert "no push" in section(messages, "Git")
    assert "outdated" not in section(messages, "Git")
    assert "outdated" in section(messages + call("bash", command="git rebase --autosquash main"), "Git")
    assert "no push" not in section(messages + call("bash", "main -> main", command="git push"), "Git")


def test_a_long_remark_of_the_open_turn_keeps_all_its_points():
    points = [f"{n}. **Thread {n}** asks for a guard. {'It explains the danger at length. ' * 12}" for n in range(1, 6)]
    remark = Message(Role.ASSISTANT, (Text("\n".join(points)), Call("c", "read", '{"path": "a.py"}')))
    reading = [remark, Message(Role.TOOL, (Result("c", "import os"),))]
    prompt = compiled(GOAL + reading + reply("Now the first:") + call("read", "import sys", path="b.py"), 600).prompt
    assert all(f"Thread {n}" in prompt for n in range(1, 6))
    assert "import sys" not in prompt


def test_the_branch_is_the_one_that_a_command_ended_on():
    printed = "Switched to a new branch 'fix'\n[fix 1a2b3c4] Mend it\nSwitched to branch 'feature'"
    step = call("bash", printed, command="git checkout -b fix && git commit -m 'Mend it' && git checkout feature")
    assert "Branch: feature" in section(GOAL + step, "Git")


@pytest.mark.parametrize(
    ("command", "printed", "is_clean"),
    [
        ("git add -A && git rebase --continue", "Successfully rebased", True),
        ("git status --short --branch", "## main", True),
        ("git status", "On branch main\nnothing to commit, working tree clean", True),
        ("git status --short --branch", "## main\n M export.py", False),
    ],
)
def test_changes_are_not_called_uncommitted_once_git_shows_otherwise(command, printed, is_clean):
    messages = GOAL + call("bash", "[main 1a2b3c4] Add it", command="git commit -m 'Add it'") + EDIT
    assert ("Changed after" not in section(messages + call("bash", printed, command=command), "Git")) == is_clean


@pytest.mark.parametrize(
    "later",
    ["we should spawn workers to write the sdk after this", "Skill /commit is already loaded above; unchanged."],
)
def test_queued_work_and_a_clients_notice_are_not_the_task(later):
    assert "Build an importer" in section(GOAL + EDIT + reply("Half done.") + user(later), "Goal").splitlines()[1]
