import json

import pytest

from gateway.ledger.rollups import conversations
from gateway.ledger.rows import folder_key

CLAUDE = {"User-Agent": "claude-cli/2.1.358 (external, cli)", "X-Claude-Code-Session-Id": "s-1"}
CODEX = {"User-Agent": "codex_exec/0.177.4 (Debian 12; x86_64)", "session-id": "s-1"}
OPENCODE = {"User-Agent": "opencode/1.19.5 runtime/bun/1.4.4", "x-session-id": "s-1"}
PI = {"User-Agent": "OpenAI/JS 6.26.0", "session_id": "s-1"}
PI_SYSTEM = "You are an expert coding assistant operating inside pi.\nCurrent working directory: /srv/jam jars"


@pytest.mark.parametrize("mode", ["observe", "intervene"])
@pytest.mark.parametrize(
    ("client", "format_name", "headers", "system", "opening"),
    [
        ("claude-code", "messages", CLAUDE, "CWD: /old\nDate: \n - Primary working directory: /srv/jam jars\n", "Go"),
        ("claude-code", "messages", CLAUDE, "CWD: /srv/jam jars/\nDate: today", "Go"),
        ("codex", "responses", CODEX, "Hi", "<environment_context>\n <cwd>/srv/jam jars</cwd>\n</environment_context>"),
        ("opencode", "chat", OPENCODE, "<env>\n  Working directory: /srv/jam jars\n</env>", "Go"),
        ("pi", "responses", PI, PI_SYSTEM, "Go"),
    ],
)
def test_a_row_and_its_conversation_say_who_sent_it(rig, mode, client, format_name, headers, system, opening):
    agent = rig.start(mode=mode).agent(format_name, system=system, headers=headers).user(opening).read_files(2)
    first, last = rig.rows(2)
    [whole] = conversations(rig.services.databases.ledger, None, 9, session="s-1")
    for found in (first, last, whole):
        assert (found.client, found.project, found.session) == (client, "jam jars", "s-1")
        assert found.folder_key == folder_key("/srv/jam jars") != folder_key("/home/jam jars")
    assert (whole.id, whole.first_time, whole.last_time) == (agent.row.conversation, first.time, last.time)


def test_typed_words_and_a_strange_clients_session_are_not_kept(rig):
    agent = rig.start().agent("chat", headers={"x-session-id": "a-credential"})
    agent.user("<env>\nWorking directory: /srv/typed\n<cwd>/srv/typed</cwd>").ask()
    assert (agent.row.client, agent.row.project, agent.row.session) == ("openai-python", "", "")


def test_diagnostics_leave_the_project_out(rig, cli):
    agent = rig.start().agent("chat", system="<env>\n  Working directory: C:\\clients\\acme\r\n</env>").user("Go")
    agent.ask()
    assert agent.row.project == json.loads(cli("export", "--format", "json").stdout)[0]["project"] == "acme"
    diagnostics = cli("export").stdout
    assert agent.row.id in diagnostics and "acme" not in diagnostics and agent.row.folder_key not in diagnostics
