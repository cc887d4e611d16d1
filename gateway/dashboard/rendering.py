"""Templates, and the frame that every page shares."""

from typing import Any

import jinja2
from fastapi.responses import HTMLResponse

from gateway.dashboard.charts import compact, context_size
from gateway.dashboard.site import Site
from gateway.dashboard.viewers import Viewer
from gateway.ledger import explaining, wording
from gateway.storage.databases import HOME_CALLER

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
    "context_size": context_size,
}
_TEMPLATES.filters |= {
    "compact": compact,
    "percent": wording.percent,
    "dollars": wording.dollars,
    "time": wording.local_time,
    "grouped": "{:,.0f}".format,
}


def _mode_in_force(site: Site) -> str:
    modes = sorted({gateway.values["mode"] for gateway in site.gateways()})
    return f"Running in {' and '.join(modes)} mode" if modes else "No gateway is running"


def render(site: Site, viewer: Viewer | None, page: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
    """Without a viewer, the frame tells nothing about the gateway."""
    frame = {"page": page, "viewer": viewer, "mode": _mode_in_force(site) if viewer else ""}
    return HTMLResponse(_TEMPLATES.get_template(f"{page}.html").render(frame | values), status)
