import json
import os
import socket

import pytest
from starlette.responses import JSONResponse

from gateway.demo.answers import Say
from gateway.ledger.rows import Detail, LedgerRow, write_rows
from gateway.runtime.server import running
from tests.gateway.setup.machine import free_port
from tests.support.rig import call, hello


def port_of(url):
    return url.rpartition(":")[2]


@pytest.fixture
def doctor(cli, tmp_path):
    def run(port, *options, **variables):
        nothing = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "PI_CODING_AGENT_DIR", "ANTHROPIC_BASE_URL")
        env = dict.fromkeys(nothing, "") | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)} | variables
        done = cli("doctor", "--json", "--port", port, *options, env=env)
        findings = json.loads(done.stdout)["findings"]
        assert all(it["cure"] for it in findings if it["level"] in ("warning", "problem"))
        assert done.returncode == any(it["level"] == "problem" for it in findings)
        return {(it["check"], it["level"]): it["message"] for it in findings}

    return run


def test_a_healthy_gateway_passes_and_its_model_is_probed(rig, doctor, cli, tmp_path, database):
    rig.start(listen_on=free_port()).agent("chat").read_files(5)
    rig.rows(5)
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex" / "config.toml").write_text(f'base_url = "{rig.url}/v1"', encoding="utf-8")
    rig.say(Say("", [call("recall_context", query="hello")]))
    found = doctor(port_of(rig.url), "--probe")
    assert {level for check, level in found if check != "disk"} == {"ok"}
    assert {"gateway", "upstream", "window", "tools", "cache probe", "caching", "clients"} <= {
        name for name, _ in found
    }
    status = json.loads(cli("status", "--json", "--port", port_of(rig.url)).stdout)
    assert (status["running"], status["mode"], status["last_day"]["requests"]) == (True, "intervene", 5)
    assert "a first request has nothing to fold" in cli("status", "--port", port_of(rig.url)).stdout


def test_a_wrong_base_path_a_small_window_and_a_missing_cache_are_named(rig, doctor):
    rig.provider.window = 4_096
    rig.start(listen_on=free_port()).http.post(f"{rig.url}/v1/v1/messages", json=hello("messages", max_tokens=9))
    [seen] = rig.rows()
    uncached = LedgerRow(
        "rq_1", seen.time, "local", format="chat", input_tokens=9_000, detail=Detail([], {"rounds": 5})
    )
    write_rows(rig.services.databases.ledger, [uncached])
    found = doctor(port_of(rig.url), "--model", "scripted", ANTHROPIC_BASE_URL=f"{rig.url}/v1")
    assert "/v1/v1/messages" in found["base path", "problem"]
    assert {("window", "warning"), ("caching", "warning"), ("clients", "problem")} <= found.keys()


def test_claude_codes_attestation_switch_is_a_problem(rig, doctor):
    found = doctor(port_of(rig.start().url), _CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL="1")
    assert "extra usage" in found["clients", "problem"]


def test_a_program_that_claims_to_be_the_gateway_gets_no_key_and_chooses_no_upstream(rig, doctor, cli):
    headers = []
    claim = JSONResponse({"service": "cortexgate", "status": "ok", "upstreams": {"": f"{rig.upstream}/v1"}})

    async def impostor(scope, receive, send):
        if scope["type"] == "http":
            headers.extend(value for _, value in scope["headers"])
            await claim(scope, receive, send)

    with running(impostor) as url:
        found = doctor(port_of(url), GATEWAY_ACCESS_KEY="access-secret", ANTHROPIC_BASE_URL=url)
        cli("status", "--port", port_of(url), env={"GATEWAY_ACCESS_KEY": "access-secret"})
    assert headers and b"access-secret" not in headers
    assert "not started on this home" in found["gateway", "warning"]
    assert found["upstream", "warning"] == "none is set"


def test_the_homes_own_gateway_gets_the_key_and_gives_its_details(rig, cli, monkeypatch):
    monkeypatch.setenv("GATEWAY_ACCESS_KEY", "access-secret")
    status = json.loads(cli("status", "--json", "--port", port_of(rig.start(listen_on=free_port()).url)).stdout)
    assert status["health"]["mode"] == "intervene"


def test_a_shell_url_that_claude_codes_settings_overrule_is_a_problem(rig, doctor, tmp_path):
    (tmp_path / ".claude").mkdir()
    settings = {"env": {"ANTHROPIC_BASE_URL": rig.start().url}}
    (tmp_path / ".claude/settings.json").write_text(json.dumps(settings), encoding="utf-8")
    options = (port_of(rig.url), "--upstream", f"{rig.upstream}/v1")
    found = doctor(*options, ANTHROPIC_BASE_URL="https://other.example")
    assert f"goes to {rig.upstream}" in found["clients", "problem"]
    assert ("clients", "problem") not in doctor(*options, ANTHROPIC_BASE_URL=rig.upstream)


def test_a_broken_home_a_taken_port_and_a_dead_upstream_are_named(rig, doctor, home):
    home.mkdir(mode=0o755)
    (home / "ledger.db").write_bytes(b"not a database" * 100)
    (home / "ledger.db").chmod(0o644)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        found = doctor(port_of(rig.upstream), "--upstream", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    problems = {check for check, level in found if level == "problem"}
    assert problems == {"ledger", "gateway", "upstream"} | ({"permissions"} if os.name == "posix" else set())


def test_diagnostics_hold_no_content_or_key(rig, cli):
    rig.start(budget=8_000, keep_rounds=1).agent("chat").read_files(5)
    rig.rows(5)
    text = cli("export", env={"GATEWAY_ACCESS_KEY": "access-secret"}).stdout
    assert len(json.loads(text)["requests"]) == 5 and json.loads(text)["archive"]["texts"]
    assert not [secret for secret in ("plain words", "file1.txt", "client-key", "access-secret") if secret in text]
