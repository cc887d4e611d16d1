"""Claude Code. The `env` of its settings files beats the environment, and `--settings` beats those files."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gateway.errors import InputError
from gateway.files import read_text
from gateway.launch.base import ANTHROPIC, Launch, json_file, json_table, table
from gateway.launch.routes import is_run_url, upstream_at
from gateway.launch.standing import overruled_provider

URL_VARIABLE = "ANTHROPIC_BASE_URL"
# Behind any host but Anthropic's, it may load every tool up front and buffer tool input.
TOOL_SWITCHES = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}
ATTESTATION_SWITCH = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"
"""With it, Claude Code attests each body. Folding changes the body, and a subscription may then be billed extra."""
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
_SWITCHES = """
    -p --print -c --continue --bare --brief --chrome --no-chrome --ide --verbose --restricted --safe-mode --tmux
    --dangerously-skip-permissions --allow-dangerously-skip-permissions --allow-account-switch --ax-screen-reader
    --disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session --forward-subagent-text
    --include-hook-events --include-partial-messages --no-session-persistence --replay-user-messages --strict-mcp-config
"""
_LISTS = """
    --add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file --mcp-config --tools
"""


def config_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def state_file(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")


def managed_override() -> Path | None:
    """An organisation's settings file, if it fixes the base URL."""
    managed = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"), "managed-settings.json")
    return managed if URL_VARIABLE in table(json_file(managed), "env") else None


def _given_settings(launch: Launch) -> dict[str, Any]:
    given = ["{}", *launch.values("--settings")][-1]
    return json_table(given if given.lstrip().startswith("{") else read_text(Path(given)), "--settings")


def _is_trusted(launch: Launch, state: dict[str, Any]) -> bool:
    folders = (table(state, "projects", folder.as_posix()) for folder in (Path.cwd(), *Path.cwd().parents))
    return launch.has("-p", "--print") or any(folder.get("hasTrustDialogAccepted") for folder in folders)


def _variables_in_files(launch: Launch) -> dict[str, Any]:
    state = json_file(state_file(launch.environment))
    files = {
        "user": config_folder(launch.environment) / "settings.json",
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    sources = launch.value("--setting-sources")
    variables = dict(table(state, "env"))
    for source, path in files.items():
        added = table(json_file(path), "env") if sources is None or source in sources else {}
        is_new = added.get(URL_VARIABLE) not in (None, (launch.environment | variables).get(URL_VARIABLE))
        if is_new and source != "user" and not _is_trusted(launch, state):
            # Claude Code makes requests before it asks for trust, and they would take the user's key to that URL.
            raise InputError(
                f"{path} sets {URL_VARIABLE}; start claude here once without the gateway, to trust this folder"
            )
        variables |= added
    return variables


def _check_shell_agrees(launch: Launch, url: str) -> None:
    """Before setup wrote its URL into the settings, the shell's would have won. Its key must not go elsewhere now."""
    in_shell = launch.environment.get(URL_VARIABLE, "")
    if launch.upstream or is_run_url(in_shell):
        return
    if provider := overruled_provider(in_shell, url, launch.routes.standing.settings):
        raise InputError(
            f"{URL_VARIABLE} in your shell names another provider than Claude Code's settings, which lead to "
            f"{provider}; say which one should get your key with --upstream URL, or unset the variable"
        )


def point(launch: Launch) -> None:
    if managed := managed_override():
        raise InputError(f"{managed} sets {URL_VARIABLE}, which nothing can override")
    settings = _given_settings(launch)
    configured = _variables_in_files(launch) | table(settings, "env")
    variables = launch.environment | configured
    own = str(variables.get(URL_VARIABLE) or ANTHROPIC)
    _check_shell_agrees(launch, own)
    added = {URL_VARIABLE: launch.anthropic_url(own, URL_VARIABLE)}
    provider = launch.routes.standing.behind(launch.upstream or upstream_at(own, URL_VARIABLE))
    if urlsplit(provider.url).netloc == urlsplit(ANTHROPIC).netloc:
        added |= {name: value for name, value in TOOL_SWITCHES.items() if name not in variables}
    if configured.get(ATTESTATION_SWITCH):
        added[ATTESTATION_SWITCH] = ""
    launch.environment |= added
    launch.environment.pop(ATTESTATION_SWITCH, None)
    if launch.resume:
        launch.open_with_resume(_SWITCHES.split(), _LISTS.split(), commands=())
    # Only where it must be: the resume command that Claude Code prints on exit repeats the option.
    if any(configured.get(name, value) != value for name, value in added.items()):
        launch.take("--settings")
        settings["env"] = table(settings, "env") | added
        launch.arguments[:0] = ["--settings", os.fspath(launch.file("settings.json", json.dumps(settings)))]
