"""Every check, in the order in which a person would want them."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gateway.doctor.clients import check_clients
from gateway.doctor.finding import Finding, Level
from gateway.doctor.home import check_database, check_home, check_quota
from gateway.doctor.running import check_port
from gateway.doctor.traffic import check_traffic, recent_rows
from gateway.doctor.upstreams import check_upstream
from gateway.errors import InputError
from gateway.launch.standing import ask_health, runs_on_home
from gateway.ledger.rollups import DAY
from gateway.settings import Settings, UpstreamSettings, load_settings
from gateway.storage.databases import exists, open_databases
from gateway.wire.base import Wire


def _examine(
    home: Path, settings: Settings, model: str | None, probe: Wire | None, caller: str | None
) -> Iterator[Finding]:
    databases = open_databases(home, settings)
    yield (ledger := check_database("ledger", databases.ledger))
    yield (archive := check_database("archive", databases.archive))
    if archive.level is Level.OK:
        yield from check_quota(databases, settings)
    health = ask_health(home, settings)
    yield from check_port(home, settings, health)

    readable = ledger.level is Level.OK and exists(databases.ledger)
    rows = recent_rows(databases.ledger, time.time() - DAY, caller) if readable else []
    last_models = {row.upstream: row.requested_model for row in rows if row.requested_model and row.http_status == 200}
    # A stranger on the port must not choose where the checks and probes go.
    served = health.get("upstreams", {}) if health and runs_on_home(home, settings) else {}
    running = {name: UpstreamSettings(url=url) for name, url in served.items()}
    if not (upstreams := running | settings.all_upstreams()):
        yield Finding("upstream", Level.WARNING, "none is set", "gateway setup, or gateway config set upstream URL")
    for name, upstream in upstreams.items():
        yield from asyncio.run(check_upstream(name, upstream, settings, model or last_models.get(name), probe))
    yield from check_traffic(rows)
    yield from check_clients(home, settings)


def examine(
    home: Path, flags: Mapping[str, Any], model: str | None, probe: Wire | None, caller: str | None
) -> list[Finding]:
    """`probe` is the format in which to send two real requests to each upstream."""
    findings = list(check_home(home))
    try:
        settings = load_settings(home, flags)
    except InputError as error:
        cure = "correct it with gateway config set or unset, or in the file that gateway config paths shows"
        return [*findings, Finding("settings", Level.PROBLEM, str(error), cure)]
    valid = Finding("settings", Level.OK, "valid")
    return [*findings, valid, *_examine(home, settings, model, probe, caller)]
