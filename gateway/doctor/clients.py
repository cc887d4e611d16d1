"""Which clients on this machine point at a gateway, and whether that gateway can serve them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gateway.doctor.finding import Finding, Level
from gateway.errors import InputError
from gateway.launch import claude
from gateway.launch.base import CHATGPT, OPENAI, table
from gateway.launch.standing import LocalUrl, as_local, ask_health, health_at, overruled_provider
from gateway.settings import Settings
from gateway.settings.in_force import local_url
from gateway.setup.clients import CLIENTS, codex_backend
from gateway.setup.documents import Document
from gateway.setup.record import Record

_VARIABLES = (claude.URL_VARIABLE, "OPENAI_BASE_URL", "OPENAI_API_BASE")
_URL_KEYS = (claude.URL_VARIABLE, "base_url", "openai_base_url", "baseURL", "baseUrl")
_CLAUDE = CLIENTS["claude"].title
# Anthropic's clients add /v1 themselves.
_ANTHROPIC_PATH = re.compile(r"(/u/[^/]+)?")
_OPENAI_PATH = re.compile(r"(/u/[^/]+(/backend-api/codex)?)?(/v1)?")


@dataclass(frozen=True)
class _BaseUrl:
    client: str
    key: str
    url: str


def _settings_files() -> Iterator[tuple[str, Path]]:
    yield from ((client.title, client.settings_file()) for client in CLIENTS.values())
    yield from ((_CLAUDE, path) for path in Path(".claude").glob("settings*.json"))
    yield from ((CLIENTS["opencode"].title, Path(name)) for name in ("opencode.json", "opencode.jsonc"))


def _urls_in(client: str, values: Any) -> Iterator[_BaseUrl]:
    if isinstance(values, list):
        for value in values:
            yield from _urls_in(client, value)
    for key, value in table(values).items():
        if key in _URL_KEYS and isinstance(value, str):
            yield _BaseUrl(client, key, value)
        else:
            yield from _urls_in(client, value)


def _check_pointer(base: _BaseUrl, local: LocalUrl, health: dict[str, Any] | None) -> Finding:
    def problem(message: str, cure: str) -> Finding:
        return Finding("clients", Level.PROBLEM, f"{base.client} {message}", cure)

    if not health:
        cure = "start it with gateway setup --apply or gateway serve, or go direct with gateway setup --undo --apply"
        return problem(f"points at {local.origin}, where no gateway answers", cure)
    is_anthropic = base.key == claude.URL_VARIABLE
    if not (_ANTHROPIC_PATH if is_anthropic else _OPENAI_PATH).fullmatch(local.path):
        cure = f"use {local.origin}" if is_anthropic else f"use {local.origin}/v1"
        return problem(f"has the base path {local.path}, which is only relayed", cure)
    upstream = health.get("upstreams", {}).get(local.upstream_name)
    if "upstreams" in health and not upstream:
        cure = "restart the gateway, or run gateway setup --apply"
        return problem(f"points at {base.url}, for which the running gateway has no upstream", cure)
    if base.key == "openai_base_url" and upstream in (OPENAI, CHATGPT) and codex_backend() not in (None, upstream):
        return problem(f"is sent to {upstream}, which its present login does not fit", "gateway setup codex --apply")
    return Finding("clients", Level.OK, f"{base.client} points at the gateway at {local.origin}")


def _check_pointers(home: Path, settings: Settings, urls: list[_BaseUrl]) -> Iterator[Finding]:
    set_up_origin, health_of = Record.load(home).origin, cache(health_at)
    for base in urls:
        if not (local := as_local(base.url, settings)):
            continue
        if local.port == settings.port:
            yield _check_pointer(base, local, ask_health(home, settings))
        elif local.upstream_name or local.origin == set_up_origin:  # Any other local URL may be a model server's.
            yield _check_pointer(base, local, health_of(local.origin))


def _check_claude(variables: dict[str, Any], settings: Settings) -> Iterator[Finding]:
    """`variables` are the shell's, with those of Claude Code's settings over them."""
    if variables.get(claude.ATTESTATION_SWITCH):
        message = f"{claude.ATTESTATION_SWITCH} is set, so a folded request may be billed as extra usage"
        yield Finding("clients", Level.PROBLEM, message, "remove it from your shell and from Claude Code's settings")
    name = claude.URL_VARIABLE
    if provider := overruled_provider(os.environ.get(name, ""), str(variables.get(name, "")), settings):
        message = f"{_CLAUDE}'s settings beat {name} in this shell, so a key meant for that URL goes to {provider}"
        cure = "unset the variable and its key, or start it with: gateway run --upstream URL -- claude"
        yield Finding("clients", Level.PROBLEM, message, cure)


def check_clients(home: Path, settings: Settings) -> Iterator[Finding]:
    urls = [_BaseUrl(name, name, os.environ[name]) for name in _VARIABLES if name in os.environ]
    claude_variables: dict[str, Any] = dict(os.environ)
    for client, path in _settings_files():
        try:
            values = Document.read(path).values()
        except InputError as error:
            yield Finding("clients", Level.UNKNOWN, str(error))
            continue
        urls += _urls_in(client, values)
        if client == _CLAUDE:
            claude_variables |= table(values, "env")
    yield from _check_claude(claude_variables, settings)
    try:
        findings = dict.fromkeys(_check_pointers(home, settings, urls))
    except InputError as error:
        yield Finding("clients", Level.UNKNOWN, str(error))
        return
    yield from findings
    if not findings:
        cure = f"gateway setup, or set a client's base URL to {local_url(settings)}/v1"
        yield Finding("clients", Level.UNKNOWN, "no known client's settings point here", cure)
