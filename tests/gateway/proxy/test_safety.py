"""Guards fail closed, and secrets stay out of everything that is kept."""

import gzip
import http.client
import os
import socket

import pytest
from starlette.responses import JSONResponse

from archive.compression import zstd
from gateway.addresses import checked_base_url, is_forbidden
from gateway.demo.answers import Say
from gateway.logs import configure_logs
from gateway.upstream.client import guarded_socket
from tests.support.rig import call, hello

PLANTED = "sk-ant-api03-" + "Zq7x" * 12


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://evil.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "evil.example"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_foreign_origins_and_hosts_are_refused(rig, headers):
    assert rig.start().post("chat", hello("chat"), headers=headers).status_code == 403
    assert not rig.provider.requests


def test_settings_can_allow_more(rig):
    rig.start(allowed_hosts="host.docker.internal", allowed_origins="https://ui.example")
    headers = {"host": "host.docker.internal:8788", "origin": "https://ui.example"}
    assert rig.post("chat", hello("chat"), headers=headers).status_code == 200


def test_an_access_key_is_required_waives_the_host_check_and_goes_no_further(rig, monkeypatch):
    monkeypatch.setenv("GATEWAY_ACCESS_KEY", "door-key")
    rig.start()
    for wrong in ({}, {"x-gateway-key": "other"}, {"authorization": "Bearer door-key"}):
        assert rig.post("chat", hello("chat"), headers=wrong).status_code == 401
    right = {"x-gateway-key": "door-key", "host": "gateway.lan", "authorization": "Bearer own", "x-api-key": "door-key"}
    assert rig.post("chat", hello("chat"), headers=right).status_code == 200
    assert rig.last.headers["authorization"] == "Bearer own"
    assert "door-key" not in str(rig.last.headers)


def test_a_gateway_that_holds_the_upstream_key_takes_its_own_as_the_api_key(rig, monkeypatch, wire):
    monkeypatch.setenv("DOOR", "client-key")
    monkeypatch.setenv("REAL", "upstream-key")
    rig.start(access_key_env="DOOR", upstream_key_env="REAL").agent(wire).user("Hi.").ask()
    sent = {name: value for name, value in rig.last.headers.items() if "key" in value}
    assert sent == ({"x-api-key": "upstream-key"} if wire == "messages" else {"authorization": "Bearer upstream-key"})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "needs an access key"),
        (["--access-key-env", "UNSET_KEY"], "UNSET_KEY is not set"),
        (["--upstream-key-env", "UNSET_KEY"], "UNSET_KEY is not set"),
        (["--mode", "fast"], "setting mode"),
    ],
)
def test_an_unsafe_or_wrong_start_is_refused(cli, rig, flags, cause):
    done = cli("serve", "--upstream", rig.upstream, *flags)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_a_pinned_model_is_never_swapped(rig, wire):
    for mode in ("observe", "intervene"):
        rig.start(upstream_model="scripted", mode=mode)
        refused = rig.post(wire, hello(wire, model="other"))
        assert (refused.status_code, "'scripted'" in refused.json()["error"]["message"]) == (400, True)
        assert rig.post(wire, hello(wire)).status_code == 200
    assert len(rig.provider.requests) == 2


def test_a_loop_gets_508(rig):
    rig.start().post("chat", hello("chat"))
    marker = {"x-gateway-via": rig.last.headers["x-gateway-via"]}
    assert rig.post("chat", hello("chat"), headers=marker).status_code == 508
    assert rig.post("chat", hello("chat"), headers={"x-gateway-via": "another"}).status_code == 200


@pytest.mark.parametrize("mode", ["observe", "intervene"])
@pytest.mark.parametrize(
    ("coding", "compress"), [("identity", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)]
)
def test_a_body_over_the_limit_gets_413(rig, mode, coding, compress):
    rig.start(mode=mode, max_body="1MB")
    reply = rig.post("messages", compress(b" " * (2 << 20)), headers={"content-encoding": coding})
    assert (reply.status_code, reply.json()["error"]["type"]) == (413, "request_too_large")


@pytest.mark.parametrize(
    ("name", "value"), [("mode", "on"), ("budget", "lots"), ("contract", "../config"), ("contract", "{")]
)
def test_a_wrong_gateway_header_is_named(rig, name, value):
    reply = rig.start().post("chat", hello("chat"), headers={f"x-gateway-{name}": value})
    assert (reply.status_code, f"X-Gateway-{name.title()}" in reply.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize("path", ["/v1/../admin", "/v1/%2e%2e/admin"])
def test_a_path_cannot_climb_out_of_the_base(rig, path):
    connection = http.client.HTTPConnection(rig.start().url.removeprefix("http://"))
    connection.request("GET", path)
    assert connection.getresponse().status == 400


@pytest.mark.parametrize(
    "host", ["169.254.169.254", "fe80::1", "::ffff:169.254.169.254", "fd00:ec2::254", "100.100.100.200"]
)
def test_link_local_and_metadata_addresses_get_no_socket(host):
    with pytest.raises(PermissionError):
        guarded_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", (host, 80)))
    with pytest.raises(ValueError, match="metadata"):
        checked_base_url(f"http://[{host}]/v1" if ":" in host else f"http://{host}/v1")


@pytest.mark.parametrize("host", ["127.0.0.1", "192.168.1.20", "172.17.0.1", "100.64.0.7", "ollama", "api.example.com"])
def test_lan_and_container_hosts_are_allowed(host):
    assert not is_forbidden(host)


def test_every_connection_goes_through_the_address_guard(rig, monkeypatch):
    monkeypatch.setattr("gateway.upstream.client.is_forbidden", lambda host: True)
    reply = rig.start().post("chat", hello("chat"))
    assert (reply.status_code, "link-local or metadata" in reply.text, rig.provider.requests) == (502, True, [])


def test_a_planted_key_is_in_no_log_and_nowhere_in_the_ledger(rig, tmp_path, monkeypatch, cli):
    log_path = tmp_path / "log"
    with log_path.open("w", encoding="utf-8") as log_file:
        configure_logs("debug", log_file)
        headers = {"authorization": f"Bearer {PLANTED}", "x-api-key": PLANTED}
        agent = rig.start(budget=3_000, keep_rounds=1).agent("chat", headers=headers, model=PLANTED).user(PLANTED)
        for number in range(4):
            agent.step(Say(PLANTED, [call("read", f"c{number}", path=PLANTED)]), f"{PLANTED} {number}\n" * 20)
        assert PLANTED in cli("recall", rig.last.pointers[0]).stdout
        rig.say(Say(calls=[call("recall_context", id=PLANTED)]), *[Say(calls=[call(PLANTED)])] * 2)
        agent.fork().ask()
        rig.http.get(f"{rig.url}/v1/{PLANTED}?key={PLANTED}", headers=headers)
        rig.post("chat", hello("chat"), headers={"x-gateway-contract": PLANTED})
        rig.say(JSONResponse({"error": {"message": f"bad key {PLANTED}"}}, 401))
        rig.post("chat", hello("chat"), headers=headers)
        monkeypatch.setattr("cortex.routing.router.decide_fold", lambda *_: {}[PLANTED])
        agent.ask()
        rig.rows(9)
        kept = [log_path, *rig.home.glob("ledger.db*")]
        assert "KeyError" in log_path.read_text(encoding="utf-8")
        assert rig.home / "ledger.db-wal" in kept
        assert not [path for path in kept if PLANTED[-20:].encode() in path.read_bytes()]
        configure_logs("info")


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX")
def test_data_files_are_for_their_owner_only(rig):
    rig.start().agent("chat").read_files(2)
    rig.rows(2)
    assert {path.stat().st_mode & 0o077 for path in [rig.home, *rig.home.iterdir()]} == {0}


def test_a_page_of_the_upstreams_does_not_share_the_dashboards_origin(rig):
    page = rig.start().http.get(f"{rig.url}/index.html", headers={"sec-fetch-mode": "navigate"})
    assert page.headers["content-security-policy"] == "sandbox"
    assert "content-security-policy" not in rig.http.get(f"{rig.url}/v1/models").headers
