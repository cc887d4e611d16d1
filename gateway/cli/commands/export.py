import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from gateway.cli.options import Home
from gateway.cli.scope import Caller, Since, start_time
from gateway.errors import InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway export --format csv --since 30d --output requests.csv")(export)


def export(
    format_: Annotated[
        Literal["diagnostics", "csv", "json"],
        typer.Option("--format", help="Diagnostics for a bug report, or the ledger's rows."),
    ] = "diagnostics",
    output: Annotated[Path | None, typer.Option(help="A new file. Default: standard output.", metavar="FILE")] = None,
    since: Since = None,
    caller: Caller = None,
    home: Home = None,
) -> None:
    """Export diagnostics or ledger rows. Neither holds content or keys."""
    import json
    from contextlib import nullcontext

    from gateway.doctor.diagnostics import diagnostics
    from gateway.ledger.export import write_csv, write_json
    from gateway.ledger.rows import all_rows
    from gateway.settings import find_home
    from gateway.storage.databases import databases_of

    start = start_time(since)
    if output and output.exists():
        raise InputError(f"{output} exists; choose another name")
    # Excel takes a CSV file for UTF-8 only if it opens with a byte-order mark.
    encoding = "utf-8-sig" if format_ == "csv" else "utf-8"
    with output.open("x", encoding=encoding) if output else nullcontext(sys.stdout) as file:
        if format_ == "diagnostics":
            print(json.dumps(diagnostics(find_home(home), start, caller), indent=2), file=file)
        else:
            write = write_csv if format_ == "csv" else write_json
            write(all_rows(databases_of(home).ledger, start, caller), file)
