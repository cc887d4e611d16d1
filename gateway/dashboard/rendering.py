"""Templates, and the frame that every page shares."""

import re
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse

from archive.pointer import POINTER
from gateway.dashboard import narration
from gateway.dashboard.charts import compact
from gateway.dashboard.periods import PERIODS, Link, period_words, short_time, time_zone
from gateway.dashboard.site import Site
from gateway.dashboard.titles import SEARCHED_TITLES, shown_title
from gateway.dashboard.viewers import Viewer
from gateway.ledger import explaining, wording
from gateway.ledger.totals import Totals
from gateway.storage.databases import HOME_CALLER

_ALARMING_LOSS = -0.05


def _saving_tone(mode: str, totals: Totals) -> str:
    """A short conversation always costs a little more, and a saving that was only planned is no gain."""
    is_under_a_cent = totals.usd_saved is not None and totals.usd_saved > -0.01
    if totals.bill_saved < _ALARMING_LOSS and not is_under_a_cent:
        return "loss"
    return "gain" if totals.bill_saved > 0 and mode == "intervene" else ""


def _split_at_pointers(text: str) -> list[tuple[str, bool]]:
    """Each piece of the text, and whether it is a pointer."""
    return [(piece, at % 2 == 1) for at, piece in enumerate(re.split(f"({POINTER.pattern})", text))]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gateway.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "HOME_CALLER": HOME_CALLER,
    "words": wording,
    "explaining": explaining,
    "narration": narration,
    "PERIODS": PERIODS,
    "SEARCHED_TITLES": SEARCHED_TITLES,
    "saving_tone": _saving_tone,
    "title_of": shown_title,
    "time_zone": time_zone,
}
_TEMPLATES.filters |= {
    "compact": compact,
    "percent": wording.percent,
    "dollars": wording.dollars,
    "time": wording.local_time,
    "short_time": short_time,
    "period_words": period_words,
    "split_at_pointers": _split_at_pointers,
    "grouped": "{:,.0f}".format,
}


def _mode_in_force(site: Site) -> str:
    modes = sorted({gateway.values["mode"] for gateway in site.gateways()})
    return f"Running in {' and '.join(modes)} mode" if modes else "No gateway is running"


def render(site: Site, viewer: Viewer | None, page: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
    """Without a viewer, the frame tells nothing about the gateway. Links keep the `period` among the values."""
    link = Link(values.get("period", ""))
    frame = {"page": page, "viewer": viewer, "link": link, "mode": _mode_in_force(site) if viewer else ""}
    return HTMLResponse(_TEMPLATES.get_template(f"{page}.html").render(frame | values), status)
