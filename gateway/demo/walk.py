"""The demo: a client reads this package's own source through a real gateway, and the model recalls a folded file."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import httpx

from archive.pointer import sha256
from cortex.model.conversation import Call
from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.answers import Say
from gateway.demo.provider import Asked, ScriptedProvider
from gateway.errors import GatewayError
from gateway.files import read_text
from gateway.ledger.report import report_of_requests
from gateway.ledger.report_text import print_report
from gateway.logs import configure_logs
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from gateway.wire.jsonio import Json

_ROOT = Path(__file__).parents[2]
_FILES = 90
_LOGGED_READ = re.compile(r"^(rc_\w+) read (\w[\w/]*\.py)$", re.MULTILINE)
_QUESTION = "What exactly is the first line of the oldest file in your log?"
_READ_TOOL = {
    "name": "read_file",
    "description": "Read a file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


class _Model:
    """Reads each file in turn. Asked about a folded one, it finds its pointer in the prompt and recalls it."""

    def __init__(self, names: list[str]) -> None:
        self._unread = names[::-1]
        self.line = self.pointer = self.file = self.recalled = ""

    def __call__(self, asked: Asked) -> Say:
        if self._unread:
            arguments = json.dumps({"path": self._unread.pop()})
            return Say(calls=[Call(f"call_{len(self._unread)}", "read_file", arguments)])
        if self.pointer:
            self.recalled = asked.results[-1].text
            return Say(self.recalled.partition("\n")[0])
        if asked.messages[-1].text != _QUESTION:
            return Say("I have read them all.")
        if not (logged := _LOGGED_READ.search(asked.text)):
            return Say("Nothing was folded.")
        self.line, self.pointer, self.file = logged[0], logged[1], logged[2]
        return Say(calls=[Call("call_recall", RECALL_TOOL.name, json.dumps({"id": self.pointer}))])


class _Client:
    """An ordinary agent: it knows nothing of the gateway, and sends its whole history every time."""

    def __init__(self, http: httpx.Client, after_each: Callable[[], None]) -> None:
        self._http, self._after_each = http, after_each
        self.history: list[Json] = []
        self.request_ids: list[str] = []

    def turn(self, words: str) -> str:
        self.history.append({"role": "user", "content": words})
        while True:
            tools = [{"type": "function", "function": _READ_TOOL}]
            response = self._http.post(
                "/v1/chat/completions", json={"model": "scripted", "messages": self.history, "tools": tools}
            )
            message = response.raise_for_status().json()["choices"][0]["message"]
            self.request_ids.append(response.headers["x-gateway-request-id"])
            self.history.append(message)
            self._after_each()
            if not message.get("tool_calls"):
                return str(message["content"])
            for call in message["tool_calls"]:
                text = read_text(_ROOT / json.loads(call["function"]["arguments"])["path"])
                self.history.append({"role": "tool", "tool_call_id": call["id"], "content": text})


def run_demo(home: Path) -> None:
    sources = sorted(path for package in ("cortex", "gateway") for path in (_ROOT / package).rglob("*.py"))
    names = [path.relative_to(_ROOT).as_posix() for path in sources if path.stat().st_size > 1_000][:_FILES]
    model = _Model(names)
    provider = ScriptedProvider(model)
    print("The gateway and the files are real. The model is scripted, so this shows nothing about answer quality.")
    print(f"\nAn agent reads {len(names)} files of Cortexgate's own source, one a request.\n")

    def show_fold() -> None:
        if len(provider.requests) < 2:
            return
        before, now = provider.requests[-2:]
        if now.usage.input < before.usage.input:
            sizes = f"{before.usage.input:,} to {now.usage.input:,} tokens"
            print(f"  request {len(client.request_ids):>3}: a fold took the prompt from {sizes}", flush=True)

    configure_logs("error")
    with running(provider) as upstream:
        services = Services(home, {"upstream": upstream, "mode": "intervene"})
        with running(App(services)) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
            client = _Client(http, show_fold)
            client.turn("Read the source, file by file.")
            answer = client.turn(_QUESTION)
    original = read_text(_ROOT / model.file) if model.file else None
    if original is None or model.recalled != original:
        raise GatewayError("the demo failed: no folded file was recalled exactly")
    print(f"\nOf {model.file}, the prompt now holds this line:\n\n  {model.line}")
    print(f"\nUser: {_QUESTION}\n")
    print(f"  The model calls {RECALL_TOOL.name} for {model.pointer}; the client never sees that.")
    print(f"  It gets {len(original):,} characters, as in the file (SHA-256 {sha256(model.recalled).hex()[:16]}...).")
    print(f"\nModel: {answer}\n")
    print_report(report_of_requests(services.databases.ledger, client.request_ids))
    print("\nNext: `gateway replay` estimates what it would have saved on your own conversations.")
