import time
from typing import Any

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Caller, Port, answer


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway status")(status)


def status(port: Port = None, caller: Caller = None, as_json: AsJson = False, home: Home = None) -> None:
    """Say whether the gateway runs, what it did in the last day, and why it left requests alone."""
    from dataclasses import asdict

    from cortex.settings.units import approximate_size
    from gateway.doctor.traffic import reasons_for_passing, recent_rows
    from gateway.launch.registry import live_runs
    from gateway.launch.standing import ask_health
    from gateway.ledger.printing import labelled
    from gateway.ledger.report import build_report
    from gateway.ledger.report_text import summary_line
    from gateway.ledger.rollups import DAY
    from gateway.settings import find_home, load_settings
    from gateway.settings.in_force import local_url
    from gateway.storage.databases import file_size, open_databases

    folder, since = find_home(home), time.time() - DAY
    settings = load_settings(folder, {"port": port})
    databases, url, health = open_databases(folder, settings), local_url(settings), ask_health(folder, settings)
    report = build_report(databases.ledger, since, caller)
    reasons = reasons_for_passing(recent_rows(databases.ledger, since, caller))
    configured = {"mode": settings.mode, "upstreams": {name: it.url for name, it in settings.all_upstreams().items()}}
    live: dict[str, Any] = configured | (health or {})
    sizes = {"ledger": file_size(databases.ledger), "archive": file_size(databases.archive)}
    runs = live_runs(folder)
    facts = {
        "Gateway": [f"running at {url}, {health['status']}" if health else f"not running at {url}"],
        "Runs": [f"{run.command} in {run.folder} ({run.mode}, process {run.pid})" for run in runs],
        "Problems": live.get("problems", []),
        "Dashboard": [f"{url}/dashboard" if health else "gateway dashboard"],
        "Mode": [live["mode"]],
        "Upstream": [f"{name}: {it}" if name else it for name, it in live["upstreams"].items()] or ["none is set"],
        "Home": [str(folder)],
        **{name.title(): [approximate_size(size)] for name, size in sizes.items() if size is not None},
        "Last 24 hours": [summary_line(report)],
        "Left alone": [f"{number:,} × {reason}" for reason, number in reasons.items()],
    }
    value = {
        "running": bool(health),
        "url": url,
        "runs": list(map(asdict, runs)),
        "home": str(folder),
        "mode": live["mode"],
        "upstreams": live["upstreams"],
        "health": health,
        "bytes": sizes,
        "last_day": report.as_json(),
        "left_alone": reasons,
    }
    answer(as_json, value, labelled(facts))
