import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from archive.pointer import pointer_to
from gateway.access.secret import ensure_secret, read_secret
from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key, revoke_key
from tests.support.rig import eventually, file_text, hello

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a terminal and file modes")


def sign_in(rig, key, **form):
    return rig.http.post(f"{rig.url}/dashboard/sign-in", data={"key": key} | form)


def overview(rig, **headers):
    return rig.http.get(f"{rig.url}/dashboard/", headers=headers)


@contextmanager
def command(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", "gateway", *arguments], encoding="utf-8", **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_without_the_secret_nothing_is_shown_or_changed(rig, home):
    row = rig.start(budget=8_000, keep_rounds=1).agent("chat").read_files(5).row
    text = f"texts/{pointer_to(file_text(1))}"
    for path in ("", "settings", f"requests/{row.id}", f"conversations/{row.conversation}", text):
        for headers in ({}, {"accept": "text/html"}, {"x-gateway-key": "a guess"}, {"authorization": "Basic Og=="}):
            reply = rig.http.get(f"{rig.url}/dashboard/{path}", headers=headers)
            assert reply.status_code == 401
            assert "scripted" not in reply.text and ensure_secret(home) not in reply.text
    assert rig.http.put(f"{rig.url}/dashboard/settings/fold", json={"value": "false"}).status_code == 401
    assert rig.http.get(f"{rig.url}/dashboard/{text}", headers=rig.as_owner).text == file_text(1)


def test_scrapers_and_probes_need_no_secret_and_learn_no_content(rig):
    row = rig.start(budget=8_000, keep_rounds=1).agent("chat").read_files(5).row
    metrics, health = (rig.http.get(f"{rig.url}/{path}").text for path in ("metrics", "healthz"))
    assert "gateway_requests_total" in metrics and "upstreams" in health
    for private in (row.id, row.conversation, rig.last.pointers[0], "plain words"):
        assert private not in metrics + health


@pytest.mark.parametrize("content", ["", "\n", "short"])
def test_a_damaged_secret_lets_nobody_in_and_is_replaced(rig, home, content):
    home.mkdir()
    (home / "dashboard.secret").write_text(content)
    assert sign_in(rig.start(), content).status_code == 401
    assert sign_in(rig, read_secret(home)).status_code == 303


def test_a_session_outlives_a_restart_but_not_signing_out(rig, home, database):
    cookie = sign_in(rig.start(), ensure_secret(home)).headers["set-cookie"]
    assert {"HttpOnly", "Path=/dashboard/", "SameSite=lax"} <= set(cookie.split("; "))
    copied = {"cookie": cookie.partition(";")[0], "host": rig.url.removeprefix("http://")}
    assert overview(rig.start(), **copied).status_code == 200
    rig.http.post(f"{rig.url}/dashboard/sign-out", headers=copied)
    assert overview(rig, **copied).status_code == 401


def test_a_session_ends_with_its_key_or_secret_or_after_its_time(rig, home, monkeypatch):
    sign_in(rig.start(), ensure_secret(home))
    (home / "dashboard.secret").unlink()
    assert "was replaced" in overview(rig).text
    keys = databases_of(home).keys
    old_key = create_key(keys, "ann")
    eventually(lambda: sign_in(rig, old_key).status_code == 303)
    assert overview(rig).status_code == 200
    revoke_key(keys, "ann")
    new_key = create_key(keys, "ann")
    assert "was revoked" in overview(rig).text
    assert eventually(lambda: "was revoked" in sign_in(rig, old_key).text)
    monkeypatch.setattr("gateway.access.sessions.LIFETIME_S", -1)
    eventually(lambda: sign_in(rig, new_key).status_code == 303)
    assert overview(rig).status_code == 401


def test_a_session_opens_no_proxy_and_reaches_no_upstream(rig, home):
    cookie = sign_in(rig.start(), ensure_secret(home)).headers["set-cookie"].partition(";")[0]
    rig.post("chat", hello("chat"), headers={"cookie": f"{cookie}; a=1; b=2"})
    assert rig.last.headers["cookie"] == "a=1; b=2"
    rig.post("chat", hello("chat"), headers={"cookie": cookie})
    assert "cookie" not in rig.last.headers
    create_key(databases_of(home).keys, "ann")
    eventually(lambda: rig.post("chat", hello("chat"), headers={"cookie": cookie}).status_code == 401)


@pytest.mark.parametrize("destination", ["https://other.example/", "//other.example", "/v1/x", "/dashboard/%2e%2e/v1"])
def test_signing_in_leads_only_to_the_dashboard(rig, home, destination):
    assert sign_in(rig.start(), ensure_secret(home), destination=destination).headers["location"] == "/dashboard/"


def test_an_address_signs_in_with_the_secret_only(rig, home):
    key = create_key(databases_of(home).keys, "ann")
    address = f"{rig.start().url}/dashboard/sign-in"
    assert rig.http.get(address, params={"secret": key}).status_code == 401
    assert rig.http.post(address, data={"key": key}, headers={"origin": "https://other.example"}).status_code == 403


@posix_only
def test_serve_prints_the_secret_on_a_terminal_and_all_workers_take_it(rig):
    reader, terminal = os.openpty()
    arguments = ("serve", "--port", "0", "--upstream", rig.upstream, "--workers", "2")
    with command(*arguments, stderr=terminal), open(reader, encoding="utf-8", closefd=False) as screen:
        address = next(line for line in screen if line.startswith("Dashboard:")).split()[1]
        with httpx.Client(trust_env=False, headers={"connection": "close"}, timeout=60) as browser:
            first_page = browser.get(address, follow_redirects=True).url
            assert {browser.get(first_page).status_code for _ in range(6)} == {200}
    os.close(reader)
    os.close(terminal)


def test_serve_keeps_the_secret_out_of_its_log(rig, home):
    secret = ensure_secret(home)
    with command("serve", "--port", "0", "--upstream", rig.upstream, stderr=subprocess.PIPE) as process:
        log = process.stderr.readline()
        origin = re.search(r"http://[\d.:]+", log)[0]
        assert rig.http.get(f"{origin}/dashboard/sign-in?secret={secret}").status_code == 303
        process.terminate()
        assert secret not in log + process.stderr.read()


@posix_only
def test_open_hands_the_browser_a_private_file_and_not_the_secret(home):
    environment = os.environ | {"BROWSER": "echo"}
    with command("dashboard", "--port", "0", "--open", stdout=subprocess.PIPE, env=environment) as process:
        printed, browser_arguments = process.stdout.readline(), process.stdout.readline()
    assert printed.endswith("/dashboard/\n")
    assert browser_arguments.strip() == (home / "dashboard.html").as_uri()
    assert read_secret(home) in (home / "dashboard.html").read_text()
    assert {(home / name).stat().st_mode & 0o777 for name in ("dashboard.html", "dashboard.secret")} == {0o600}
