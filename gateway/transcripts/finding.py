"""Finds logs: the user's own, where each client keeps them, or those in a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from gateway.errors import InputError
from gateway.files import plain_suffix
from gateway.transcripts import opencode_storage

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")


def find_logs() -> list[Path]:
    """The user's Claude Code, Codex, opencode and pi logs, newest first."""
    return list(log_times())


def log_times() -> dict[Path, float]:
    """The same logs in the same order, with when each last changed. A session in a database has no file to ask."""
    codex = _home("CODEX_HOME", "~/.codex")
    folders = (
        _home("CLAUDE_CONFIG_DIR", "~/.claude") / "projects",
        codex / "sessions",
        codex / "archived_sessions",
        _home("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions",
    )
    files = [file for folder in folders for file in folder.rglob("*.jsonl*") if plain_suffix(file) == ".jsonl"]
    opencode = _home("XDG_DATA_HOME", "~/.local/share") / "opencode"
    times = _with_times([*files, *opencode.glob("opencode*.db"), *opencode.glob("storage/session/*/ses_*.json")])
    return dict(sorted(times.items(), key=lambda item: (-item[1], item[0])))


def logs_in(place: Path) -> dict[Path, float]:
    """Whatever may be a conversation in a folder, at any depth, or in a database, with when it last changed."""
    return _with_times(filter(_may_be_log, place.rglob("*")) if place.is_dir() else [place])


def _home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def _may_be_log(path: Path) -> bool:
    if path.match("opencode*.db"):
        return True
    is_side_file = path.match("agent-*.meta.json") or opencode_storage.is_piece_of_session(path)
    return plain_suffix(path) in JSON_SUFFIXES and not is_side_file


def _with_times(paths: Iterable[Path]) -> dict[Path, float]:
    """A database stands for its sessions. One that cannot be read stays, so that reading it says why."""
    times = {}
    for path in paths:
        if opencode_storage.is_database(path):
            try:
                times.update(opencode_storage.sessions_in(path))
            except InputError:
                times[path] = 0.0
        elif path.is_file():
            times[path] = path.stat().st_mtime
    # opencode leaves the old files behind when it moves their sessions into its database.
    moved = {path.name.rpartition("#")[2] for path in times if "#" in path.name}
    return {path: time for path, time in times.items() if path.stem not in moved}
