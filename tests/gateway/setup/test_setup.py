import json
import os
import socket
import sys
import tomllib

import httpx
import pytest

from gateway.setup import jsonc
from tests.gateway.launch.tunnel import tunnel_to
from tests.gateway.setup.machine import free_port, service_manager_in
from tests.support.rig import hello

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are scripts with a #! line")

CLAUDE, CODEX, PI = ".claude/settings.json", ".codex/config.toml", ".pi/agent/models.json"
CODEX_TEXT = '# Mine\r\nmodel = "gpt-5.5"   # the usual\r\n\r\n[tui]\r\nanimations = false\r\n'


class User:
    def __init__(self, cli, folder, home):
        self._cli, self.folder, self.bin, self.home = cli, folder / "user", folder / "bin", home
        self.variables = {"HOME": str(self.folder), "PATH": str(self.bin)}
        self.folder.mkdir()
        home.mkdir(mode=0o700)
        self.use_port(free_port())

    def use_port(self, port):
        assert self._cli("config", "set", "port", port).returncode == 0
        self.port, self.origin = port, f"http://127.0.0.1:{port}"

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())

    def read(self, name):
        text = (self.folder / name).read_text(encoding="utf-8")
        return tomllib.loads(text) if name.endswith(".toml") else jsonc.parse(text)

    def files(self):
        paths = [*self.folder.rglob("*"), self.home / "config.toml"]
        return {path: (path.read_bytes(), path.stat().st_mode) for path in paths if path.is_file()}

    def attempt(self, *arguments, **variables):
        return self._cli(*arguments, env=self.variables | variables)

    def gateway(self, *arguments, **variables):
        done = self.attempt(*arguments, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def client_problems(self):
        findings = json.loads(self.attempt("doctor", "--json").stdout)["findings"]
        return [it["message"] for it in findings if (it["check"], it["level"]) == ("clients", "problem")]


@pytest.fixture
def user(cli, rig, tmp_path, home, monkeypatch, request):
    """Every HTTPS host leads to the scripted provider."""
    for name in list(os.environ):
        if not name.startswith(("GATEWAY_", "LANG", "LC_", "PYTHON")):
            monkeypatch.delenv(name)
    user = User(cli, tmp_path, home)
    manager = getattr(request, "param", "systemctl")
    with tunnel_to(rig.upstream, tmp_path) as variables, service_manager_in(user.bin, manager):
        user.variables |= variables
        yield user


def post(url, wire):
    body = hello(wire, max_tokens=9) if wire == "messages" else hello(wire)
    return httpx.post(url, json=body, headers={"authorization": "Bearer own-key"}, trust_env=False)


@pytest.mark.parametrize("user", ["systemctl", "launchctl"], indirect=True)
def test_clients_reach_their_own_providers_through_the_service_and_undo_restores_every_byte(user, rig):
    user.write(CLAUDE, '{\n\t"model": "opus"\n}')
    user.write(CODEX, CODEX_TEXT)
    user.write(".codex/auth.json", {"auth_mode": "chatgpt", "tokens": {}})
    user.write(".pi/agent/auth.json", {"deepseek": {}, "google": {}})
    before = user.files()
    preview = user.gateway("setup")
    assert user.files() == before
    assert "not through the gateway: google" in preview and "Add --apply" in preview

    user.gateway("setup", "--apply")
    urls = {
        "messages": user.read(CLAUDE)["env"]["ANTHROPIC_BASE_URL"] + "/v1/messages",
        "responses": user.read(CODEX)["openai_base_url"] + "/responses",
        "chat": user.read(PI)["providers"]["deepseek"]["baseUrl"] + "/chat/completions",
    }
    assert [post(url, wire).status_code for wire, url in urls.items()] == [200] * 3
    assert [(asked.target, asked.headers["authorization"]) for asked in rig.provider.requests] == [
        ("http://api.anthropic.com/v1/messages", "Bearer own-key"),
        ("http://chatgpt.com/backend-api/codex/responses", "Bearer own-key"),
        ("http://api.deepseek.com/chat/completions", "Bearer own-key"),
    ]
    assert urls["responses"].endswith("/backend-api/codex/responses")
    assert "statusline" in user.read(CLAUDE)["statusLine"]["command"]

    after, process = user.files(), (user.bin / "pid").read_bytes()
    assert "set " not in user.gateway("setup", "--apply")
    assert (user.files(), (user.bin / "pid").read_bytes()) == (after, process)
    user.gateway("setup", "--undo")
    assert user.files() == after

    said = user.gateway("setup", "--undo", "--apply")
    assert user.files() == before
    assert f"rm {user.home / 'archive.db'}*" in said
    assert not (user.bin / "pid").exists()
    assert json.loads(user.gateway("report", "--json"))["intervene"]["requests"] == 3


def test_no_client_is_pointed_at_a_service_that_did_not_start(user):
    user.write(CLAUDE, {})
    before = user.files()
    failed = user.attempt("setup", "--apply", SERVICE_BREAKS="1")
    assert (failed.returncode, user.files()) == (1, before)
    assert "the service did not start" in failed.stderr and "journalctl" in failed.stderr
    with socket.create_server(("127.0.0.1", user.port)):
        failed = user.attempt("setup", "--apply")
    assert (failed.returncode, user.files()) == (1, before)
    assert "another program has it" in failed.stderr
    assert "nothing to undo" in user.gateway("setup", "--undo", "--apply")


def test_undo_keeps_what_was_changed_since_and_a_second_setup_follows_port_and_login(user):
    own = {"ANTHROPIC_BASE_URL": "https://own.example/api", "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1"}
    user.write(CLAUDE, {"env": own})
    user.write(CODEX, CODEX_TEXT)
    user.write(".codex/auth.json", {"tokens": {}, "OPENAI_API_KEY": None})
    assert "which is not running" in user.gateway("setup", "--apply", "--no-service")
    assert list(user.read(CLAUDE)["env"].values()) == [f"{user.origin}/u/own.example", "", "127.0.0.1", "127.0.0.1"]
    assert [problem.partition(",")[2] for problem in user.client_problems()] == [" where no gateway answers"] * 2

    status_line = {"type": "command", "command": "date"}
    user.write(CLAUDE, user.read(CLAUDE) | {"model": "opus", "statusLine": status_line})
    user.write(CODEX, (user.folder / CODEX).read_bytes().decode() + "# Later\r\n")
    user.write(".codex/auth.json", {"OPENAI_API_KEY": "own-key"})
    user.use_port(free_port())
    user.gateway("setup", "--apply", "--no-service")
    assert user.read(CLAUDE)["env"]["ANTHROPIC_BASE_URL"] == f"{user.origin}/u/own.example"
    assert user.read(CODEX)["openai_base_url"] == f"{user.origin}/u/api.openai.com/v1"

    assert "stays for the other clients" in user.gateway("setup", "codex", "--undo", "--apply")
    assert (user.folder / CODEX).read_bytes().decode() == CODEX_TEXT + "# Later\r\n"
    user.gateway("setup", "--undo", "--apply")
    assert user.read(CLAUDE) == {"env": own, "model": "opus", "statusLine": status_line}
    assert tomllib.loads((user.home / "config.toml").read_text(encoding="utf-8")) == {"port": user.port}


def test_doctor_sees_a_codex_login_that_no_longer_fits(user):
    user.write(".codex/auth.json", {"auth_mode": "chatgpt"})
    user.gateway("setup", "--apply")
    assert user.client_problems() == []
    user.write(".codex/auth.json", {"auth_mode": "apikey"})
    [problem] = user.client_problems()
    assert "its present login does not fit" in problem


def test_an_upstream_that_holds_a_key_is_not_shared_and_a_linked_file_stays_a_link(user):
    user.gateway("config", "set", "upstreams.api.anthropic.com.url", "https://api.anthropic.com/v1")
    user.gateway("config", "set", "upstreams.api.anthropic.com.key_env", "HELD_KEY")
    user.write("dotfiles/claude.json", {})
    (user.folder / ".claude").mkdir()
    (user.folder / CLAUDE).symlink_to(user.folder / "dotfiles/claude.json")
    said = user.gateway("setup", "--apply", "--no-statusline", HELD_KEY="held-secret")
    assert "HELD_KEY" in said and "held-secret" not in said
    assert (user.folder / CLAUDE).is_symlink()
    assert list(user.read(CLAUDE)) == ["env"]
    assert user.read(CLAUDE)["env"]["ANTHROPIC_BASE_URL"] == f"{user.origin}/u/api.anthropic.com-2"
    assert (user.folder / ".config/systemd/user/cortexgate.service").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("settings", "variables", "message"),
    [
        ('{"env": ', {}, "settings.json: not JSON"),
        ("{}", {"GATEWAY_ACCESS_KEY": "secret"}, "asks for an access key"),
        ("{}", {"http_proxy": "http://127.0.0.1:1"}, "add 127.0.0.1 to NO_PROXY"),
        ("{}", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "with CLAUDE_CODE_USE_BEDROCK"),
        ("{}", {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:1/{'a' * 32}/host"}, "belongs to a `gateway run`"),
        ("{}", {"ANTHROPIC_BASE_URL": "http://localhost:1", "GATEWAY_PORT": "1"}, "gateway config set upstream URL"),
    ],
)
def test_what_would_break_a_client_stops_setup_before_any_change(user, settings, variables, message):
    user.write(CLAUDE, settings)
    before = user.files()
    done = user.attempt("setup", "--apply", **variables)
    assert message in done.stderr
    assert (done.returncode > 0, user.files()) == (True, before)
