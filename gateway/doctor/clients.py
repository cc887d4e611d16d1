"""Which clients on this machine name the gateway's address. Only addresses are taken from their settings."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gateway.doctor.finding import Finding, Level
from gateway.doctor.running import local_url
from gateway.errors import InputError
from gateway.files import read_text
from gateway.launch.claude import ATTESTATION_SWITCH
from gateway.settings import Settings

_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC = ("ANTHROPIC_BASE_URL", "Claude Code")


def _files() -> dict[str, list[Path]]:
    def folder(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable) or Path.home() / default)

    opencode = folder("XDG_CONFIG_HOME", ".config") / "opencode"
    return {
        "Claude Code": [
            folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
            *Path(".claude").glob("settings*.json"),
        ],
        "Codex": [folder("CODEX_HOME", ".codex") / "config.toml"],
        "opencode": [*opencode.glob("opencode.json*"), *Path().glob("opencode.json*")],
        "pi": [folder("PI_CODING_AGENT_DIR", ".pi/agent") / "models.json"],
    }


def check_clients(settings: Settings) -> Iterator[Finding]:
    hosts = "|".join(map(re.escape, ("127.0.0.1", "localhost", "[::1]", settings.host)))
    address = re.compile(rf"http://(?:{hosts}):{settings.port}(?!\d)([\w./-]*)")
    texts = [(name, os.environ.get(name, "")) for name in _VARIABLES]
    for client, paths in _files().items():
        for path in filter(Path.is_file, paths):
            try:
                texts += [
                    (client, line) for line in read_text(path).splitlines() if not line.lstrip().startswith(("#", "//"))
                ]
            except InputError as error:
                yield Finding("clients", Level.UNKNOWN, str(error))
    if os.environ.get(ATTESTATION_SWITCH) or any(ATTESTATION_SWITCH in text for _, text in texts):
        message = f"{ATTESTATION_SWITCH} is set, so a folded request may be billed as extra usage"
        yield Finding("clients", Level.PROBLEM, message, "remove it from your shell and from Claude Code's settings")
    pointing = dict.fromkeys((client, path.rstrip("/")) for client, text in texts for path in address.findall(text))
    for client, path in pointing:
        # Anthropic's clients add /v1 themselves.
        if re.fullmatch(r"(/u/[^/]+)?" + "(/v1)?" * (client not in _ANTHROPIC), path):
            yield Finding("clients", Level.OK, f"{client} points here")
        else:
            cure = f"use {local_url(settings)}" + "/v1" * (client not in _ANTHROPIC)
            yield Finding("clients", Level.PROBLEM, f"{client} has the base path {path}, which is only relayed", cure)
    if not pointing:
        cure = f"start one with gateway run, or set its base URL to {local_url(settings)}/v1"
        yield Finding("clients", Level.UNKNOWN, "no known client's settings point here", cure)
