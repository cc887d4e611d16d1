"""Going on with a conversation: in another real client, and in the same one after a run has ended."""

import re
import shlex

import pytest

from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.answers import Say
from gateway.demo.provider import ScriptedProvider
from gateway.runtime.server import running
from tests.real import desk as clients
from tests.real.task import FACT, PROMPTS, lay_out
from tests.support.rig import call

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


def test_one_command_hands_claude_codes_conversation_to_codex_which_recalls_from_it(desk):
    def survey(asked):
        if asked.results:
            return Say("I have read the first log.")
        return Say("", [call("Read", file_path=str(desk.work / "log0.txt"))])

    def take_over(asked):
        if not asked.results:
            return Say("", [call(RECALL_TOOL.name, query="keeper ferns")])
        return Say(f"It said: {FACT}." if FACT in asked.results[0].text else "I do not know.")

    lay_out(desk.work)
    with running(ScriptedProvider(survey)) as url:
        desk.start(clients.claude(desk, url, "claude-opus-5-5").turn(PROMPTS[0]))
    [log] = (desk.home / ".claude/projects").glob("*/*.jsonl")
    provider = ScriptedProvider(take_over)
    with running(provider) as url:
        command, *arguments = clients.codex(desk, url, "gpt-5.5").turn(PROMPTS[-1])
        output = desk.gateway("handoff", command, "--", *arguments)
    assert f"Taking the claude-code conversation {log.stem}" in output
    assert PROMPTS[0] in provider.requests[0].text
    assert FACT not in provider.requests[0].text
    assert f"It said: {FACT}." in output


@pytest.mark.parametrize(
    ("name", "variant"),
    [("claude", "claude-opus-5-5"), ("codex", "gpt-5.5"), ("opencode", "chat"), ("pi", "responses")],
)
def test_the_printed_resume_command_goes_on_with_the_conversation(desk, name, variant):
    provider = ScriptedProvider(lambda _: Say("Good morning."))
    with running(provider) as url:
        client = getattr(clients, name)(desk, url, variant)
        output = desk.run(client.turn("Hello"))
        printed = shlex.split(re.search(r"^gateway: To resume: gateway (.*)", output, re.MULTILINE)[1])
        at = printed.index(name) + 1
        # The printed command is the interactive one, and these tests have no terminal.
        without_terminal = {"codex": ["exec", "--skip-git-repo-check"], "opencode": ["run", "--pure"]}
        desk.gateway(*printed[:at], *without_terminal.get(name, ["--print"]), *printed[at:], "And again.")
    assert desk.rows()[-1].session in printed
    assert "needs the gateway" not in output
    assert "Good morning." in provider.requests[-1].text
    assert "And again." in provider.requests[-1].text
