"""Claude Code. The `env` of its settings files beats the environment, and `--settings` beats those files."""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gateway.errors import InputError
from gateway.files import read_text
from gateway.launch.base import ANTHROPIC, Launch, json_file, json_table, table

_URL = "ANTHROPIC_BASE_URL"
# Behind any host but Anthropic's, it may load every tool up front and buffer tool input.
_FIRST_PARTY_SWITCHES = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}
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


def _given_settings(launch: Launch) -> dict[str, Any]:
    given = ["{}", *launch.values("--settings")][-1]
    return json_table(given if given.lstrip().startswith("{") else read_text(Path(given)), "--settings")


def _is_trusted(launch: Launch, state: dict[str, Any]) -> bool:
    folders = (table(state, "projects", folder.as_posix()) for folder in (Path.cwd(), *Path.cwd().parents))
    return launch.has("-p", "--print") or any(folder.get("hasTrustDialogAccepted") for folder in folders)


def _variables_in_files(launch: Launch) -> dict[str, Any]:
    moved = launch.environment.get("CLAUDE_CONFIG_DIR")
    state = json_file(Path(moved or Path.home(), ".claude.json"))
    files = {
        "user": Path(moved or Path.home() / ".claude", "settings.json"),
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    sources = launch.value("--setting-sources")
    variables = dict(table(state, "env"))
    for source, path in files.items():
        added = table(json_file(path), "env") if sources is None or source in sources else {}
        is_new = added.get(_URL) not in (None, (launch.environment | variables).get(_URL))
        if is_new and source != "user" and not _is_trusted(launch, state):
            # Claude Code makes requests before it asks for trust, and they would take the user's key to that URL.
            raise InputError(f"{path} sets {_URL}; start claude here once without the gateway, to trust this folder")
        variables |= added
    return variables


def point(launch: Launch) -> None:
    managed = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"), "managed-settings.json")
    if _URL in table(json_file(managed), "env"):
        raise InputError(f"{managed} sets {_URL}, which nothing can override")
    settings = _given_settings(launch)
    configured = _variables_in_files(launch) | table(settings, "env")
    variables = launch.environment | configured
    own = str(variables.get(_URL) or ANTHROPIC)
    added = {_URL: launch.anthropic_url(own, _URL)}
    if urlsplit(launch.upstream.url if launch.upstream else own).netloc == urlsplit(ANTHROPIC).netloc:
        added |= {name: value for name, value in _FIRST_PARTY_SWITCHES.items() if name not in variables}
    if ATTESTATION_SWITCH in configured:
        added[ATTESTATION_SWITCH] = ""
    launch.environment |= added
    launch.environment.pop(ATTESTATION_SWITCH, None)
    if launch.resume:
        launch.open_with_resume(_SWITCHES.split(), _LISTS.split(), commands=())
    # Only where it must be: the resume command that Claude Code prints on exit repeats the option.
    if _URL in configured or ATTESTATION_SWITCH in configured:
        launch.take("--settings")
        settings["env"] = table(settings, "env") | added
        launch.arguments[:0] = ["--settings", os.fspath(launch.file("settings.json", json.dumps(settings)))]
