"""After `gateway setup`, each real client started by its plain command. A stand-in plays the service manager."""

import pytest

from gateway.demo.answers import Say
from gateway.demo.provider import ScriptedProvider
from gateway.runtime.server import running
from tests.gateway.launch.tunnel import tunnel_to
from tests.gateway.setup.machine import free_port, service_manager_in
from tests.real import desk as clients
from tests.real import test_setups as logins
from tests.support.rig import eventually

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


def claude_relay(desk):
    client = clients.claude(desk, "https://relay.example/anthropic", "claude-opus-5-5")
    return client, "relay.example/anthropic/v1/messages", "own-key"


def codex_provider(desk):
    return clients.codex(desk, "https://own.example", "gpt-5.5"), "own.example/v1/responses", "Bearer own-key"


def opencode_provider(desk):
    client = clients.opencode(desk, "https://own.example", "messages")
    plain = desk.home / ".config/opencode/opencode.json"
    desk.write(".config/opencode/opencode.jsonc", "// Mine\n" + desk.files.pop(plain))
    plain.unlink()
    return client, "own.example/v1/messages", "own-key"


def pi_provider(desk):
    return clients.pi(desk, "https://own.example", "messages"), "own.example/v1/messages", "own-key"


@pytest.fixture
def provider(desk, tmp_path):
    """Behind every HTTPS host, for a desk on which setup can install its service."""
    provider = ScriptedProvider(lambda _: Say("Good morning."))
    with (
        running(logins.with_accounts(provider)) as url,
        tunnel_to(url, tmp_path) as variables,
        service_manager_in(tmp_path / "bin"),
    ):
        desk.environment |= variables | {"CODEX_CA_CERTIFICATE": variables["GATEWAY_CA_BUNDLE"]}
        desk.environment["PATH"] = f"{tmp_path / 'bin'}:{desk.environment['PATH']}"
        desk.gateway("config", "set", "port", free_port())
        yield provider


@pytest.mark.parametrize(
    "log_in",
    [
        logins.claude_subscription,
        claude_relay,
        logins.codex_subscription,
        logins.codex_key,
        codex_provider,
        logins.opencode_key,
        opencode_provider,
        logins.pi_subscription,
        logins.pi_key,
        pi_provider,
    ],
)
def test_the_plain_command_goes_through_the_gateway_until_setup_is_undone(desk, provider, log_in):
    client, target, credential = log_in(desk)
    desk.gateway("setup", client.command[0], "--apply")
    assert "Good morning." in desk.start(client.turn("Hello"))
    assert logins.credentials_sent(provider) == {(f"http://{target}", credential)}
    eventually(lambda: len(desk.rows()) == len(provider.requests))

    output = desk.gateway("run", "--", *client.turn("Hello again"))
    assert "standing gateway" in output
    assert desk.rows()[-1].session in output.partition(f"To resume: {client.command[0]} ")[2]
    desk.gateway("setup", "--undo", "--apply")
    assert {(row.status, row.mode) for row in desk.rows()} == {("ok", "intervene")}
    assert len(desk.rows()) == len(provider.requests)
    assert {path: path.read_text(encoding="utf-8") for path in desk.files} == desk.files
