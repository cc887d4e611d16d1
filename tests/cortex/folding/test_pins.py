import json

import pytest

from archive.pointer import pointer_to
from cortex.model.conversation import Call, Message, Opaque, Result, Role, Text
from cortex.recall.folded import FoldedTexts
from cortex.settings.tuning import Tuning
from tests.support.talk import Talk, prose

BODY = prose("the special round")


def stays(talk):
    return BODY in talk.work(12).pause().view


def test_an_ordinary_round_is_folded():
    assert not stays(Talk().use("bash", BODY, command="ls"))


@pytest.mark.parametrize(
    ("tool", "opening", "arguments"),
    [
        ("Skill", "", {"skill": "deploy"}),
        ("ExitPlanMode", "", {"plan": "First this."}),
        ("ask_user_question", "", {"question": "Which one?"}),
        ("read", "", {"path": "docs/AGENTS.md"}),
        ("edit", "The user doesn't want to proceed with this tool use. ", {"path": "a.py"}),
    ],
)
def test_instructions_and_the_users_answers_stay(tool, opening, arguments):
    assert stays(Talk().use(tool, opening + BODY, **arguments))


def test_images_and_unknown_blocks_stay():
    assert stays(Talk().use("screenshot", BODY, attachments=(Opaque("image", 100),)))
    assert stays(Talk().use("bash", BODY, said=(Opaque("server_tool_use"),)))


def test_excluded_tools_stay():
    assert stays(Talk(tuning=Tuning(exclude_tools=["mcp__*"])).use("MCP__notes", BODY))


def test_only_the_newest_todo_list_stays():
    talk = Talk().use("TodoWrite", prose("the old list")).work(2).use("TodoWrite", BODY)
    assert stays(talk)
    assert prose("the old list") not in talk.view


def test_an_error_stays_until_its_tool_has_worked():
    talk = Talk().use("deploy", BODY, is_error=True)
    assert stays(talk)
    assert not stays(talk.use("deploy", "done"))


def test_a_system_note_in_mid_conversation_stands_as_it_is():
    talk, note = Talk().work(3), Message(Role.SYSTEM, (Text("Plan mode is on."),))
    talk.messages.append(note)
    assert note in talk.work(12).pause().entries
    assert talk.plan.frontier > 3


def test_instructions_that_a_shell_printed_twice_stay_once():
    talk = Talk()
    for chunk in ("a1", "b2"):
        talk.use("exec_command", f"Chunk ID: {chunk}\nProcess exited with code 0\nOutput:\n{BODY}", cmd="cat AGENTS.md")
    assert talk.work(12).pause().view.count(BODY) == 1


def test_a_search_that_names_an_instruction_file_is_folded():
    assert not stays(Talk().use("bash", BODY, command="rg deploy AGENTS.md docs"))


@pytest.mark.parametrize("excluded", [(), ("bash",)])
def test_instructions_stay_without_the_other_results_of_their_round(excluded):
    listing, talk = prose("the listing"), Talk(tuning=Tuning(exclude_tools=excluded))
    calls = Call("one", "read", '{"path": "AGENTS.md"}'), Call("two", "bash", '{"command": "ls -R"}')
    results = Result("one", BODY), Result("two", listing)
    talk.messages += [Message(Role.ASSISTANT, calls), Message(Role.TOOL, results)]
    for number in range(12):
        talk.use("read", prose(number), path=f"{number}.py")
    assert BODY in talk.pause().view
    assert (listing in talk.view) == bool(excluded)
    if not excluded:
        assert pointer_to(listing) in talk.view
        assert FoldedTexts(talk.last.draft).text_of(pointer_to(listing)) == listing
        assert listing in talk.archive


def beside_instructions(tool, output, is_error=False, **arguments):
    talk = Talk()
    calls = Call("one", "read", '{"path": "AGENTS.md"}'), Call("two", tool, json.dumps(arguments))
    results = Result("one", BODY), Result("two", output, is_error)
    talk.messages += [Message(Role.ASSISTANT, calls), Message(Role.TOOL, results)]
    return talk


@pytest.mark.parametrize(("tool", "is_error"), [("make", True), ("Task", False)])
def test_a_failure_or_a_report_beside_instructions_is_not_cut(tool, is_error):
    assert prose("what matters") in beside_instructions(tool, prose("what matters"), is_error).work(12).pause().view


def test_a_file_that_was_cut_beside_instructions_counts_as_out_of_view():
    source = "\n".join(
        f"value{number} = compute({number}) + calibration + temperature + adjustment" for number in range(22)
    )
    talk = beside_instructions("read", source, path="app.py")
    talk.use("edit", path="app.py", old_string="value1 = compute(1)", new_string="value1 = measure(1)")
    assert "value14 = compute(14)" in talk.work(1, lines=1_000).work(6, lines=20).pause().plan.working_set
    talk.use("read", "File unchanged since last read.", path="app.py")
    assert source in talk.view
