"""What each page shows. Every query names the caller."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from archive.pointer import POINTER
from archive.sql import Sql
from cortex.settings.tuning import Tuning
from gateway.dashboard.charts import bill_chart, compact, context_chart, context_size
from gateway.errors import HttpError
from gateway.ledger import wording
from gateway.ledger.report import build_report
from gateway.ledger.rollups import DAY, HOUR, MINUTE, conversations
from gateway.ledger.rows import select_rows
from gateway.settings import Settings
from gateway.settings.editing import as_typed, describe_settings, overruled
from gateway.storage.databases import HOME_CALLER

Page = tuple[str, dict[str, Any]]
"""A template's name, and its values."""

PANEL = ("mode", *Tuning.model_fields)
"""All that a page may change."""
RANGES = {
    "1h": ("Hour", HOUR, 2 * MINUTE),
    "24h": ("Day", DAY, HOUR),
    "7d": ("Week", 7 * DAY, 6 * HOUR),
    "30d": ("Month", 30 * DAY, DAY),
    "all": ("All", None, DAY),
}
_LISTED, _PLOTTED = 15, 1_000

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gateway.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"HOME_CALLER": HOME_CALLER, "words": wording, "context_size": context_size}
TEMPLATES.filters |= {
    "compact": compact,
    "percent": wording.percent,
    "dollars": wording.dollars,
    "time": wording.local_time,
    "grouped": "{:,.0f}".format,
}


def _fitting_range(sql: Sql, caller: str, now: float) -> str:
    [(first,)] = sql.query("SELECT MIN(time) FROM requests WHERE caller = ?", (caller,))
    return next((name for name, (_, length, _) in RANGES.items() if length and now - (first or now) < length), "30d")


def overview(sql: Sql, caller: str, chosen: str) -> Page:
    now = time.time()
    chosen = chosen if chosen in RANGES else _fitting_range(sql, caller, now)
    _, length, step = RANGES[chosen]
    report = build_report(sql, since := now - length if length else None, caller, step)
    return "overview", {
        "ranges": RANGES,
        "chosen": chosen,
        "report": report,
        "charts": {section.mode: bill_chart(section, since, now, step) for section in report.sections},
        "conversations": conversations(sql, caller, _LISTED, since),
        "rows": select_rows(sql, _LISTED, caller),
    }


def conversation(sql: Sql, caller: str, name: str) -> Page:
    if not (modes := conversations(sql, caller, 2, conversation=name)):
        raise HttpError(404, "not_found", "The ledger holds no such conversation.")
    rows = select_rows(sql, _PLOTTED, caller, conversation=name)
    earlier = max(sum(it.totals.requests for it in modes) - len(rows), 0)
    return "conversation", {"modes": modes, "rows": rows, "earlier": earlier, "chart": context_chart(rows, earlier + 1)}


def request(sql: Sql, caller: str, name: str) -> Page:
    if not (rows := select_rows(sql, 1, caller, id=name)):
        raise HttpError(404, "not_found", "The ledger holds no such request.")
    return "request", {
        "row": rows[0],
        "recalled": list(filter(POINTER.fullmatch, dict.fromkeys(rows[0].detail.recalled))),
    }


def settings_panel(home: Path, flags: Mapping[str, Any], may_change: bool) -> Page:
    described, schema = describe_settings(home, flags), Settings.model_json_schema()["properties"]
    fields = [
        {
            "name": name,
            "description": described[name].description,
            "value": as_typed(described[name].value),
            "default": as_typed(described[name].default),
            "choices": schema[name].get("enum", ["true", "false"] * (schema[name].get("type") == "boolean")),
            "overruled": overruled(name, flags),
        }
        for name in PANEL
    ]
    return "settings", {"fields": fields, "may_change": may_change}
