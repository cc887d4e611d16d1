"""The team set-up as it is deployed: nginx in front of two replicas on one PostgreSQL, with named keys."""

import httpx

from archive.pointer import pointer_to
from benchmarks.replicas import NGINX, team
from gateway.demo.answers import Say
from gateway.storage.databases import on_server
from gateway.storage.keys import create_key, revoke_key
from tests.support.postgres import free_port, require
from tests.support.rig import call, eventually, file_text


def answers(rig):
    try:
        return rig.http.get(f"{rig.url}/healthz").json()["status"] == "ok"
    except httpx.ConnectError:
        return False


def test_a_team_behind_nginx(rig, cluster, tmp_path, monkeypatch):
    require(NGINX, "nginx")
    monkeypatch.setenv("GATEWAY_DATABASE", url := cluster.new_database())
    databases, port, pointer = on_server(url), free_port(), pointer_to(file_text(1))
    keys = {name: {"x-gateway-key": create_key(databases.keys, name)} for name in ("alice", "bob")}
    with team(tmp_path, rig.upstream, url, port):
        rig.url = f"http://127.0.0.1:{port}"
        eventually(lambda: answers(rig))
        alice = rig.agent("messages", stream=True, headers=keys["alice"] | {"x-gateway-budget": "16000"})
        alice.read_files(12)
        rig.say(Say(calls=[call("recall_context", id=pointer)]))
        alice.ask()
        assert rig.last.results[-1].text == file_text(1)
        eventually(lambda: databases.ledger.query("SELECT COUNT(*) FROM requests") == [(13,)])
        [(conversation,)] = databases.ledger.query("SELECT DISTINCT conversation FROM requests")
        for path, private in {
            "dashboard/": conversation,
            f"dashboard/conversations/{conversation}": alice.request_id,
            f"dashboard/requests/{alice.request_id}": conversation,
            f"dashboard/texts/{pointer}": file_text(1),
            "metrics": "scripted",
        }.items():
            pages = {name: rig.http.get(f"{rig.url}/{path}", headers=headers) for name, headers in keys.items()}
            assert (private in pages["alice"].text, private in pages["bob"].text) == (True, False), path
            assert (pages["bob"].status_code < 500, rig.http.get(f"{rig.url}/{path}").status_code) == (True, 401)
        revoke_key(databases.keys, "alice")
        eventually(
            lambda: {rig.http.get(f"{rig.url}/v1/models", headers=keys["alice"]).status_code for _ in "ab"} == {401}
        )
    requests = (tmp_path / "access.log").read_text(encoding="utf-8").splitlines()
    assert len({line.split()[-1] for line in requests if "/v1/messages" in line}) == 2
