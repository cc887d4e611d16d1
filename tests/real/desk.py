"""A user's machine in a scratch folder, and how each real client is set up and driven on it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

from gateway.ledger.rows import COLUMNS, read_row
from gateway.storage.databases import databases_of
from tests.real.install import BIN

_TURN_S = 300


class Desk:
    def __init__(self, folder, gateway_home):
        self.home, self.work, self.gateway_home = folder / "user", folder / "work", gateway_home
        for path in (self.home, self.work, folder / "tmp"):
            path.mkdir()
        self.environment = {
            "HOME": str(self.home),
            "PWD": str(self.work),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{BIN}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "GATEWAY_HOME": str(gateway_home),
        }
        self.files, self.screen = {}, ""

    def write(self, name, content):
        """One of the client's own files."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.files[path] = content if isinstance(content, str) else json.dumps(content)
        path.write_text(self.files[path], encoding="utf-8")

    def gateway(self, *arguments):
        return self.start([sys.executable, "-m", "gateway", *map(str, arguments)])

    def start(self, command):
        with subprocess.Popen(
            command,
            cwd=self.work,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=_TURN_S)[0]
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        self.screen += output
        assert process.returncode == 0, output
        return output

    def run(self, command, *options):
        output = self.gateway("run", "--mode", "intervene", *options, "--", *command)
        assert {path: path.read_text(encoding="utf-8") for path in self.files} == self.files
        return output

    def rows(self):
        query = f"SELECT {', '.join(COLUMNS)} FROM requests WHERE format != '' ORDER BY time"
        return list(map(read_row, databases_of(self.gateway_home).ledger.query(query)))

    def client_has_seen(self, text):
        """On its screen, or in the sessions that it has saved."""
        saved = (path.read_bytes() for path in self.home.rglob("*") if path.is_file() and not path.is_symlink())
        return text in self.screen or any(text.encode() in data for data in saved)


@dataclass
class Client:
    command: list
    again: list
    """What continues the last conversation."""

    def turn(self, prompt, first=True):
        return [*self.command, *([] if first else self.again), prompt]


def pi(desk, url, wire, **model):
    api = {"chat": "openai-completions", "responses": "openai-responses", "messages": "anthropic-messages"}[wire]
    provider = {"baseUrl": url if wire == "messages" else f"{url}/v1", "api": api, "apiKey": "own-key"}
    models = [{"id": "scripted", "reasoning": True, "contextWindow": 1_000_000} | model]
    desk.write(".pi/agent/models.json", {"providers": {"own": provider | {"models": models}}})
    desk.environment |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    return Client(["pi", "--provider", "own", "--model", "scripted", "--print"], ["--continue"])


def opencode(desk, url, wire):
    package = {"chat": "openai-compatible", "responses": "openai", "messages": "anthropic"}[wire]
    provider = {
        "npm": f"@ai-sdk/{package}",
        "options": {"baseURL": f"{url}/v1", "apiKey": "own-key"},
        "models": {"scripted": {"reasoning": True, "limit": {"context": 1_000_000, "output": 8_192}}},
    }
    settings = {"$schema": "https://opencode.ai/config.json", "share": "disabled", "model": "own/scripted"}
    desk.write(".config/opencode/opencode.json", settings | {"provider": {"own": provider}})
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
    desk.environment |= {f"OPENCODE_DISABLE_{name}": "1" for name in switches}
    return Client(["opencode", "run", "--pure"], ["--continue"])


def codex(desk, url, model):
    """Without a URL it keeps its built-in provider."""
    provider = {"name": "own", "base_url": f"{url}/v1", "env_key": "OWN_KEY", "wire_api": "responses"}
    settings = {
        "model": model,
        "approval_policy": "never",
        "sandbox_mode": "danger-full-access",
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "feedback.enabled": False,
        "features.plugins": False,
    }
    if url:
        settings |= {"model_provider": "own"} | {f"model_providers.own.{key}": it for key, it in provider.items()}
    trust = f'[projects."{desk.work}"]\ntrust_level = "trusted"\n'
    desk.write(".codex/config.toml", "".join(f"{key} = {json.dumps(it)}\n" for key, it in settings.items()) + trust)
    desk.environment["OWN_KEY"] = "own-key"
    return Client(["codex", "exec", "--skip-git-repo-check"], ["resume", "--last"])


def claude(desk, url, model):
    """Without a URL it keeps Anthropic's."""
    desk.write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": url} if url else {}})
    switches = ("TELEMETRY", "ERROR_REPORTING", "AUTOUPDATER")
    desk.environment |= {f"DISABLE_{name}": "1" for name in switches}
    desk.environment |= {"ANTHROPIC_API_KEY": "own-key", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return Client(["claude", "--model", model, "--permission-mode", "acceptEdits", "--print"], ["--continue"])
