import re
import subprocess
import sys

import pytest

from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key
from tests.support.rig import eventually


def test_other_sites_and_hosts_get_nothing(rig):
    rig.start(allowed_origins="https://app.example")
    for headers in ({"origin": "https://app.example"}, {"sec-fetch-site": "cross-site"}, {"host": "rebound.example"}):
        assert rig.http.get(f"{rig.url}/dashboard/", headers=headers).status_code == 403
        assert rig.http.get(f"{rig.url}/metrics", headers=headers).status_code == 403
        assert (
            rig.http.put(f"{rig.url}/dashboard/settings/fold", json={"value": "no"}, headers=headers).status_code == 403
        )
        assert "upstreams" not in rig.http.get(f"{rig.url}/healthz", headers=headers).json()
    assert rig.services.settings.fold
    assert "default-src 'none'" in rig.http.get(f"{rig.url}/dashboard/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("upstream", "http://x.invalid", 403),
        ("retention", "1h", 403),
        ("mode", "observe", 409),
        ("fold", "", 422),
        ("fold", "x" * 20_000, 413),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_page_changes_tuning_values_only(rig, home, name, value, status):
    address = f"{rig.start().url}/dashboard/settings/{name}"
    assert rig.http.put(address, json={"value": value}, headers=rig.as_owner).status_code == status
    assert not (home / "config.toml").exists()


def test_a_caller_sees_only_its_own(rig, home, monkeypatch, database):
    monkeypatch.setenv("GATEWAY_ACCESS_KEY", "owner-key")
    ann, bob = (create_key(databases_of(home).keys, name) for name in ("ann", "bob"))
    rig.start(budget=8_000, keep_rounds=1).agent("chat", headers={"x-gateway-key": ann}).read_files(5)
    fold = next(row for row in rig.rows(5) if row.detail.packets)

    def get(path, key):
        return rig.http.get(rig.url + path, auth=("", key))

    for path in (f"requests/{fold.id}", f"conversations/{fold.conversation}", f"texts/{rig.last.pointers[0]}"):
        assert [get(f"/dashboard/{path}", key).status_code for key in (ann, bob, "owner-key", "x")] == [
            200,
            404,
            404,
            401,
        ]
    assert [fold.conversation in get("/dashboard/", key).text for key in (ann, bob)] == [True, False]
    counted = 'gateway_requests_total{mode="intervene",model="scripted"} 5.0'
    assert [counted in get("/metrics", key).text for key in (ann, bob, "owner-key", "x")] == [True, False, True, False]
    changes = [
        rig.http.put(f"{rig.url}/dashboard/settings/fold", json={"value": "false"}, auth=("", key))
        for key in (ann, "owner-key")
    ]
    assert [change.status_code for change in changes] == [403, 200]


def test_health_shows_a_broken_database_without_its_path_and_stays_200(rig, home, monkeypatch):
    monkeypatch.setenv("GATEWAY_ACCESS_KEY", "owner-key")
    home.mkdir()
    (home / "archive.db").write_bytes(b"not a database" * 100)
    public = rig.start().http.get(f"{rig.url}/healthz")
    assert (public.status_code, public.json()["status"], public.json()["archive"]) == (200, "degraded", "failing")
    assert home.name not in public.text and rig.upstream not in public.text
    assert eventually(
        lambda: "archive.db" in rig.http.get(f"{rig.url}/healthz", headers={"x-gateway-key": "owner-key"}).text
    )


def test_the_dashboard_runs_without_a_gateway(rig):
    row = rig.start().agent("chat").read_files(1).row
    command = [sys.executable, "-m", "gateway", "dashboard", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            url = re.search(r"http\S+", process.stdout.readline())[0]
            assert row.id in rig.http.get(url, headers=rig.as_owner).text
        finally:
            process.kill()


def test_the_proxy_starts_without_the_dashboards_libraries():
    code = "import sys, gateway.runtime.server\n"
    code += "print({'fastapi', 'jinja2', 'prometheus_client', 'tomlkit'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], encoding="utf-8") == "set()\n"
