"""One line for Claude Code's status bar. It is asked for after every message, so this imports next to nothing."""

import json
import os
import sqlite3
import sys
import time
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from gateway.home import CONFIG_FILE, find_home
from gateway.ledger.money import dollars

Query = Callable[[str, Sequence[Any]], list[Any]]

_SUMS = """
    SELECT mode, SUM(usd_spent), SUM(usd_without), SUM(usd_with), SUM(unpriced)
    FROM conversation_totals WHERE session = ? GROUP BY mode
"""
_LAST_ANSWER = """
    SELECT mode, detail FROM requests WHERE session = ? AND status = 'ok' AND format != '' ORDER BY time DESC LIMIT 1
"""
_LAST_FOLD = """
    SELECT time FROM requests WHERE session = ? AND mode = 'intervene' AND decision = 'fold' ORDER BY time DESC LIMIT 1
"""
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_LOCKED_S = 0.05


def _query_file(path: Path, query: str, parameters: Sequence[Any]) -> list[Any]:
    if not path.exists():
        return []
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=_LOCKED_S)) as connection:
        return connection.execute(query, parameters).fetchall()


def _ledger_of(home: Path) -> Query:
    config = home / CONFIG_FILE
    settings = tomllib.loads(config.read_text(encoding="utf-8-sig")) if config.exists() else {}
    if os.environ.get("GATEWAY_DATABASE") or "database" in settings:
        from gateway.storage.databases import databases_of

        return databases_of(home).ledger.query
    return partial(_query_file, home / "ledger.db")


def _context_tokens(session: dict[str, Any], last_detail: str) -> int:
    """Claude Code's own count comes first: the ledger's last request may be a sub-agent's."""
    usage = (session.get("context_window") or {}).get("current_usage") or {}
    if counted := sum(usage.get(name) or 0 for name in _INPUT_COUNTS):
        return int(counted)
    last_round = json.loads(last_detail)["rounds"][-1]
    return int(last_round["usage"]["input"] if last_round["usage"] else last_round["estimated_tokens"])


def _ago(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def _money(sums: list[Any], mode: str) -> Iterator[str]:
    """What was saved and what could have been are never added up, so the saving is that of the present mode."""
    spent = sum(usd_spent for _, usd_spent, _, _, _ in sums)
    has_unpriced = any(unpriced for *_, unpriced in sums)
    if has_unpriced and not spent:
        yield "price unknown"
        return
    yield f"{dollars(spent)} spent on priced models" if has_unpriced else f"{dollars(spent)} spent"
    saved = sum(usd_without - usd_with for of_mode, _, usd_without, usd_with, _ in sums if of_mode == mode)
    yield f"{dollars(saved)} saved" if mode == "intervene" else f"would save {dollars(saved)}"


def _figures(session: dict[str, Any], query: Query) -> Iterator[str]:
    of_session = [session["session_id"]]
    if not (last := query(_LAST_ANSWER, of_session)):
        yield "gateway: no request yet"
        return
    [(mode, detail)] = last
    tokens = _context_tokens(session, detail)
    yield f"context {tokens / 1_000:.0f}k" if tokens >= 1_000 else f"context {tokens}"
    yield from _money(query(_SUMS, of_session), mode)
    if mode != "intervene":
        yield "observing"
    elif folds := query(_LAST_FOLD, of_session):
        yield f"folded {_ago(time.time() - folds[0][0])}"
    else:
        yield "no fold yet"


def print_status_line(home: Path | None) -> int:
    """Reads Claude Code's JSON from standard input, and gives the exit code.

    A fault of the home is printed as the line, since Claude Code shows nothing of a command that fails.
    """
    try:
        session = json.loads("" if sys.stdin.isatty() else sys.stdin.buffer.read())
    except (ValueError, RecursionError):
        session = None
    if not isinstance(session, dict) or not isinstance(session.get("session_id"), str) or not session["session_id"]:
        print("gateway: statusline needs Claude Code's JSON, with a session_id, on standard input", file=sys.stderr)
        return 2
    try:
        print(" · ".join(_figures(session, _ledger_of(find_home(home)))))
    except Exception as error:
        print(f"gateway: no figures ({error}); see gateway doctor")
    return 0
