from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home, ModelFormat
from gateway.cli.scope import Caller, Port, answer
from gateway.errors import InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway doctor --model qwen3:8b --probe")(doctor)


def doctor(
    upstream: Annotated[
        str | None, typer.Option(help="The upstream, if it was given as a flag.", metavar="URL")
    ] = None,
    port: Port = None,
    model: Annotated[str | None, typer.Option(help="The model to check. Default: the last used.", metavar="ID")] = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Test tools and caching with two requests of about 5,000 tokens each.")
    ] = False,
    wire_format: ModelFormat = "chat",
    caller: Caller = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Check the home, port, upstream, caching and clients. Exits with 1 if there is a problem."""
    from dataclasses import asdict

    from gateway.doctor.examination import examine
    from gateway.doctor.finding import Level
    from gateway.ledger.printing import table
    from gateway.settings import find_home
    from gateway.wire import WIRES

    if wire_format not in WIRES:
        raise InputError(f"--format is one of {', '.join(WIRES)}")
    flags = {"upstream": upstream, "port": port}
    findings = examine(find_home(home), flags, model, WIRES[wire_format] if probe else None, caller)
    rows = []
    for finding in findings:
        rows.append([finding.level, finding.check, finding.message])
        if finding.cure:
            rows.append(["", "", f"→ {finding.cure}"])
    healthy = all(finding.level is not Level.PROBLEM for finding in findings)
    answer(as_json, {"healthy": healthy, "findings": list(map(asdict, findings))}, table(rows[0], rows[1:], left=3))
    raise typer.Exit(not healthy)
