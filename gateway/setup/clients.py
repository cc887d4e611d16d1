"""What to write into each client's own settings so that its plain command, and its editor extension, use the gateway.

Only the user's settings are read. A project's are not to be trusted with the key of every other project.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gateway.launch import claude, codex, opencode, pi
from gateway.launch.base import ANTHROPIC, CHATGPT, OPENAI, proxy_bypass, table
from gateway.setup.addresses import Addresses
from gateway.setup.documents import Document, Keys
from gateway.setup.record import Record

_ANSWER_S = 30
_CLOUD_SWITCHES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


@dataclass(frozen=True)
class Context:
    addresses: Addresses
    record: Record
    status_line: list[str] | None
    """The command to offer to Claude Code."""


@dataclass
class Proposal:
    edits: dict[Keys, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What keeps going straight to its provider, and why."""


@dataclass(frozen=True)
class Client:
    title: str
    settings_file: Callable[[], Path]
    propose: Callable[[Document, Context], Proposal]


def _propose_for_claude(settings: Document, context: Context) -> Proposal:
    state = Document.read(claude.state_file(os.environ))
    variables = dict(os.environ) | table(state.get("env")) | table(settings.get("env"))
    if managed := claude.managed_override():
        return Proposal(notes=[f"{managed} sets its base URL, which nothing can override"])
    for switch in _CLOUD_SWITCHES:
        if str(variables.get(switch, "")).lower() not in ("", "0", "false"):
            return Proposal(notes=[f"with {switch} it does not speak a format of the gateway"])

    own = str(variables.get(claude.URL_VARIABLE) or ANTHROPIC)
    url = context.addresses.anthropic_url(own, f"Claude Code's {claude.URL_VARIABLE}")
    added: dict[str, str] = {claude.URL_VARIABLE: url}
    if urlsplit(context.addresses.behind(url)).netloc == urlsplit(ANTHROPIC).netloc:
        added |= {name: value for name, value in claude.TOOL_SWITCHES.items() if name not in variables}
    if variables.get(claude.ATTESTATION_SWITCH):
        added[claude.ATTESTATION_SWITCH] = ""
    # Unlike the other clients, it sends plain HTTP through HTTPS_PROXY too.
    added |= proxy_bypass(variables, urlsplit(url).hostname or "")
    proposal = Proposal({("env", name): value for name, value in added.items()})
    if context.status_line and not context.record.without_setup(settings).get("statusLine"):
        proposal.edits["statusLine",] = {"type": "command", "command": shlex.join(context.status_line)}
    return proposal


def codex_backend() -> str | None:
    """Where Codex sends the login that it has now. None if it has none."""
    login = Document.read(codex.config_folder(os.environ) / "auth.json").values()
    if login:
        has_key = login.get("auth_mode") == "apikey" if login.get("auth_mode") else login.get("OPENAI_API_KEY")
        return OPENAI if has_key else CHATGPT
    if program := shutil.which("codex"):  # The login may sit in a keyring.
        with suppress(subprocess.SubprocessError, OSError):
            command = [program, "login", "status"]
            said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_S, check=True)
            return CHATGPT if b"ChatGPT" in said.stdout + said.stderr else OPENAI
    return OPENAI if os.environ.get("CODEX_API_KEY") or os.environ.get("OPENAI_API_KEY") else None


def _propose_for_codex(settings: Document, context: Context) -> Proposal:
    config = codex.Config([codex.SYSTEM_CONFIG, settings.path])
    provider = config.get("model_provider") or "openai"
    if provider in codex.LOCAL_PORTS:
        return Proposal(notes=[f"its settings cannot move the built-in {provider} provider; use gateway run"])
    keys = ("openai_base_url",) if provider == "openai" else ("model_providers", provider, "base_url")
    own = config.get(*keys)
    follows_login = provider == "openai" or config.get("model_providers", provider, "requires_openai_auth")
    # A URL that setup chose by the login is chosen again, since the login may have changed.
    is_ours = bool(settings.get(*keys)) and not context.record.without_setup(settings).get(*keys)
    if follows_login and (not own or (is_ours and context.addresses.behind(own) in (OPENAI, CHATGPT))):
        own = codex_backend() or own
        if not own:
            return Proposal(notes=["it is not logged in, and its login decides its provider; run setup after that"])
    if not own:
        return Proposal(notes=[f"its provider {provider} has no base URL"])
    return Proposal({keys: context.addresses.openai_url(own, f"Codex's {'.'.join(keys)}")})


def _opencode_file() -> Path:
    """Of the files that it merges, the one that wins."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")
    commented = folder / "opencode.jsonc"
    return commented if commented.exists() else folder / "opencode.json"


def _propose_for_opencode(settings: Document, context: Context) -> Proposal:
    if not (program := shutil.which("opencode")):
        return Proposal(notes=["the command opencode was not found, and only it knows its providers"])
    with tempfile.TemporaryDirectory(prefix="gateway-") as no_project:
        config, urls = opencode.Opencode(Path(program).absolute(), dict(os.environ), Path(no_project)).providers()
    # Its own provider is listed for everyone, and a later login there brings models with other URLs.
    if len(urls) > 1 and not str(config.get("model")).startswith("opencode/"):
        urls.pop("opencode", None)
    proposal = Proposal()
    if settings.text is None and any(urls.values()):
        # Otherwise opencode adds this itself, and the file would outlive an undo.
        proposal.edits["$schema",] = "https://opencode.ai/config.json"
    for provider, own in urls.items():
        if own:
            url = context.addresses.openai_url(own, f"opencode's provider {provider}")
            proposal.edits["provider", provider, "options", "baseURL"] = url
        else:
            proposal.notes.append(f"{provider} has a subscription login, several URLs or another format")
    return proposal


def _propose_for_pi(settings: Document, context: Context) -> Proposal:
    configured = table(settings.get("providers"))
    logins = Document.read(settings.path.with_name("auth.json")).values()
    with_keys = [name for name, known in pi.PROVIDERS.items() if any(map(os.environ.get, known.key_variables))]
    proposal = Proposal()
    for name in dict.fromkeys([*configured, *logins, *with_keys]):
        entry, known = table(configured, name), pi.PROVIDERS.get(name)
        api = entry.get("api") or _only_api(entry.get("models")) or (known and known.api)
        own = entry.get("baseUrl") or (known and known.url)
        source = f"pi's provider {name}"
        if not own or api not in pi.APIS:
            proposal.notes.append(f"{name} has a URL or a format that setup does not know; use gateway run")
        elif api == pi.MESSAGES:
            proposal.edits["providers", name, "baseUrl"] = context.addresses.anthropic_url(str(own), source)
        else:
            proposal.edits["providers", name, "baseUrl"] = context.addresses.openai_url(str(own), source)
    if not (proposal.edits or proposal.notes):
        proposal.notes.append("it has no login, key or provider yet; run setup after adding one")
    return proposal


def _only_api(models: object) -> str | None:
    apis = {str(table(model).get("api") or "") for model in models} if isinstance(models, list) else set()
    return apis.pop() if len(apis) == 1 else None


CLIENTS = {
    "claude": Client("Claude Code", lambda: claude.config_folder(os.environ) / "settings.json", _propose_for_claude),
    "codex": Client("Codex", lambda: codex.config_folder(os.environ) / "config.toml", _propose_for_codex),
    "opencode": Client("opencode", _opencode_file, _propose_for_opencode),
    "pi": Client("pi", lambda: pi.config_folder(os.environ) / "models.json", _propose_for_pi),
}
"""By their commands."""


def installed_clients() -> list[str]:
    """An editor extension has no command, but it has a settings folder."""
    return [name for name, client in CLIENTS.items() if shutil.which(name) or client.settings_file().parent.is_dir()]
