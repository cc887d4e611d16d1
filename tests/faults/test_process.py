"""The gateway as a process: workers, signals, locales and networks."""

import asyncio
import base64
import json
import os
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psutil
import pytest
import trustme
from starlette.responses import StreamingResponse

from archive.pointer import pointer_to
from benchmarks.processes import GatewayProcess
from gateway.demo.answers import Say, frames
from gateway.errors import InputError
from gateway.storage.databases import databases_of
from tests.support.rig import PATHS, call, eventually, file_text, hello

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def refuses_connections(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(url).port)) != 0


@posix_only
@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_stream_in_flight_finishes_and_is_recorded_after_sigterm(rig, workers):
    go_on = threading.Event()

    def script(asked):
        async def produce():
            first, *rest = frames("chat", asked.answer(Say("To the very end.")), asked.body)
            yield first
            assert await asyncio.to_thread(go_on.wait, 30)
            yield b"".join(rest)

        return StreamingResponse(produce(), media_type="text/event-stream")

    rig.say(script)
    with GatewayProcess(rig.home, rig.upstream, ["--workers", workers]) as gateway:
        with rig.http.stream("POST", gateway.url + PATHS["chat"], json=hello("chat", True)) as reply:
            gateway.process.terminate()
            eventually(lambda: refuses_connections(gateway.url))
            go_on.set()
            assert reply.read().endswith(b"data: [DONE]\n\n")
        gateway.process.wait(30)
    assert databases_of(rig.home).ledger.query("SELECT status FROM requests") == [("ok",)]


@posix_only
def test_dead_workers_are_replaced_and_none_outlives_its_parent(rig):
    variables = {"GATEWAY_BUDGET": "8000", "GATEWAY_KEEP_ROUNDS": "1"}
    with GatewayProcess(rig.home, rig.upstream, ["--workers", "2"], variables) as gateway:

        def workers():
            with suppress(psutil.Error):
                return [child for child in gateway.status.children() if "spawn_main" in " ".join(child.cmdline())]

        rig.url = gateway.url
        agent = rig.agent("chat").read_files(5)
        agent.fork().ask()
        sent, first = rig.last.raw, eventually(workers)
        assert len(first) == 2
        for worker in first:
            worker.kill()
        eventually(lambda: len(set(workers() or ()) - set(first)) == 2)
        agent.ask()
        assert rig.last.raw == sent
        gateway.process.kill()
        eventually(lambda: refuses_connections(gateway.url))


def test_everything_works_in_a_locale_that_is_not_utf8(rig, cli, tmp_path):
    legacy = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONWARNDEFAULTENCODING": "1"}
    home, text = tmp_path / "häuschen", "Grüße, 世界 🙂\n" + file_text(0)
    home.mkdir()
    (home / "config.toml").write_text("# für später\nbudget = 8000\nkeep_rounds = 1\n", encoding="utf-8")
    with GatewayProcess(home, rig.upstream, variables=legacy) as gateway:
        rig.url = gateway.url
        agent = rig.agent("chat", model="modèle").user("Lies die Dateien, bitte schön.")
        agent.step(Say(calls=[call("read", "call_0", path="größe.txt")]), text)
        agent.read_files(5)
        eventually(lambda: databases_of(home).ledger.query("SELECT COUNT(*) FROM requests") == [(6,)])
        assert "level=error" not in gateway.log
    for command, expected in (
        (["recall", pointer_to(text)], text),
        (["inspect"], "modèle"),
        (["report"], "modèle"),
        (["capsule", "create", "--last"], "Dateien"),
    ):
        done = cli(*command, "--home", home, env=legacy)
        assert (expected in done.stdout, "EncodingWarning" in done.stderr) == (True, False), done.stderr


class Corporation:
    """A provider with a private root, and a CONNECT proxy that alone knows where `provider.test` is."""

    def __init__(self, folder):
        authority, self.root, self.tunnels, self.seen = trustme.CA(), folder / "root.pem", [], []
        authority.cert_pem.write_to_path(self.root)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("provider.test", "127.0.0.1").configure_cert(context)
        tunnels, seen = self.tunnels, self.seen

        class Provider(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.append(dict(self.headers))
                self.wfile.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}")

        class Proxy(BaseHTTPRequestHandler):
            def do_CONNECT(self):
                tunnels.append(self.path)
                if self.headers["proxy-authorization"] != "Basic " + base64.b64encode(b"me:s3cret").decode():
                    self.wfile.write(b"HTTP/1.1 407 Who are you\r\ncontent-length: 0\r\n\r\n")
                    return
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with suppress(OSError):
                    Provider(context.wrap_socket(self.connection, server_side=True), self.client_address, self.server)

        self.proxy, self.provider = (ThreadingHTTPServer(("127.0.0.1", 0), handler) for handler in (Proxy, Provider))
        self.provider.socket = context.wrap_socket(self.provider.socket, server_side=True)
        for server in (self.proxy, self.provider):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()


@pytest.fixture
def corporation(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    corporation = Corporation(tmp_path)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:s3cret@127.0.0.1:{corporation.proxy.server_port}")
    yield corporation
    for server in (corporation.proxy, corporation.provider):
        server.shutdown()
        server.server_close()


def models(rig, **flags):
    return rig.start(**flags).http.get(f"{rig.url}/v1/models")


def test_a_private_root_behind_a_proxy_is_trusted_only_when_named(rig, corporation):
    untrusted = models(rig, upstream="https://provider.test/v1")
    assert (untrusted.status_code, "ca_bundle" in untrusted.text, corporation.seen) == (502, True, [])
    assert models(rig, ca_bundle=corporation.root).status_code == 200
    assert corporation.tunnels == ["provider.test:443"] * 2
    assert "proxy-authorization" not in json.dumps(corporation.seen).lower()
    assert models(rig, upstream="https://impostor.test/v1").status_code == 502


@pytest.mark.skipif(not psutil.LINUX, reason="other systems keep their roots elsewhere")
def test_loopback_bypasses_the_proxy_and_the_systems_roots_count(rig, corporation, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(corporation.root))
    assert models(rig, upstream=f"https://127.0.0.1:{corporation.provider.server_port}/v1").status_code == 200
    assert not corporation.tunnels


def test_a_proxy_that_fails_is_named_without_its_password(rig, corporation, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTPS_PROXY"].replace("s3cret", "wr0ng"))
    reply = models(rig, upstream="https://provider.test/v1")
    assert (reply.status_code, "HTTP 407" in reply.text, "wr0ng" in reply.text) == (502, True, False)
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(InputError, match="HTTPS_PROXY"):
        rig.start()
