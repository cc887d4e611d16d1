"""What only Claude Code does: auto mode, attested bodies and its own idea of the window."""

import json

import pytest
from starlette.responses import Response

from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.answers import Say, frames
from gateway.demo.provider import ScriptedProvider
from gateway.launch.claude import ATTESTATION_SWITCH
from gateway.runtime.server import running
from tests.gateway.launch.tunnel import tunnel_to
from tests.real import desk as clients
from tests.support.rig import call

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

MODEL = "claude-opus-5-5"


def with_verdicts(asked, say, outcome):
    """A streamed reply in which Anthropic's server has judged each call for auto mode."""
    verdicts = {it.id: {"type": "evaluated", "outcome": outcome} for it in say.calls}
    results = [{"type": "dangerous_tool_use", "status": {"type": "available", "tool_uses": verdicts}}]
    *opening, delta, stop = frames("messages", asked.answer(say, str(len(asked.messages))), asked.body)
    event = json.loads(delta.partition(b"data: ")[2])
    event["delta"]["safeguard_results"] = results
    judged = f"event: message_delta\ndata: {json.dumps(event)}\n\n".encode()
    return Response(b"".join([*opening, judged, stop]), media_type="text/event-stream")


@pytest.mark.parametrize(("outcome", "runs"), [("not_flagged", True), ("flagged", False)])
def test_auto_mode_follows_the_servers_verdict_across_a_recall(desk, outcome, runs):
    command = """python3 -c 'open("ran.txt", "w")'"""
    steps = [
        (Say("Let me look that up.", [call(RECALL_TOOL.name, query="port")]), "not_flagged"),
        (Say("", [call("Bash", command=command)]), outcome),
        (Say("That is all."), "not_flagged"),
    ]
    provider = ScriptedProvider(lambda asked: with_verdicts(asked, *steps[len(asked.results)]))
    with running(provider) as url:
        clients.claude(desk, url, MODEL)
        output = desk.run(["claude", "--model", MODEL, "--permission-mode", "auto", "--print", "Make the file."])
    assert "That is all." in output
    assert (desk.work / "ran.txt").exists() is runs
    # Without a verdict, Claude Code would ask a classifier in requests of its own.
    assert ["safeguards" in asked.body for asked in provider.requests] == [True, True, True]
    assert not desk.client_has_seen(RECALL_TOOL.name)


@pytest.mark.parametrize("switched_on_in", ["nothing", "environment", "settings"])
def test_the_large_window_is_kept_and_no_body_is_attested(desk, tmp_path, switched_on_in):
    client = clients.claude(desk, None, MODEL)
    if switched_on_in == "environment":
        desk.environment[ATTESTATION_SWITCH] = "1"
    if switched_on_in == "settings":
        desk.write(".claude/settings.json", {"env": {ATTESTATION_SWITCH: "1"}})
    provider = ScriptedProvider(lambda _: Say("Good morning."))
    with running(provider) as url, tunnel_to(url, tmp_path) as variables:
        desk.environment |= variables
        output = desk.run([*client.turn("Hello"), "--output-format", "json"])
    assert '"contextWindow":1000000' in output
    assert [b"cch=" in asked.raw for asked in provider.requests] == [False]
