"""What a bug report needs: versions, settings, totals and the last rows. No content, no keys, no network."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from archive.sql import StorageError
from gateway.errors import InputError
from gateway.ledger.report import build_report
from gateway.ledger.rows import LedgerRow, select_rows
from gateway.settings.describing import describe_settings
from gateway.storage.databases import databases_of
from gateway.storage.inventory import text_totals

_PACKAGES = ("cortexgate", "aiohttp", "httpx", "uvicorn", "pydantic", "genai-prices")
_ROWS = 100


def _without_project(row: LedgerRow) -> dict[str, Any]:
    """A folder's name may say whom or what a user works for, and its hash would confirm a guess."""
    return {name: value for name, value in asdict(row).items() if name not in ("project", "folder_key")}


def diagnostics(home: Path, since: float | None, caller: str | None) -> dict[str, Any]:
    """A broken home still gives what can be had, and says what could not."""
    found: dict[str, Any] = {
        "versions": {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()},
        "platform": platform.platform(),
    }
    try:
        found["settings"] = {name: it.value for name, it in describe_settings(home).items() if it.source != "default"}
        databases = databases_of(home)
        found["report"] = build_report(databases.ledger, since, caller).as_json()
        found["requests"] = [
            _without_project(row) for row in select_rows(databases.ledger, _ROWS, caller) if row.time >= (since or 0)
        ]
        found["archive"] = text_totals(databases.archive, caller)
    except (InputError, StorageError) as error:
        found["problem"] = str(error)
    return found
