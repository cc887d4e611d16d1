from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Caller, print_json
from gateway.errors import GatewayError, InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway inspect --last 5")(inspect)


def inspect(
    request_id: Annotated[str | None, typer.Argument(help="From the reply's X-Gateway-Request-Id header.")] = None,
    last: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Show the newest N. Default: 1.", metavar="N")
    ] = None,
    caller: Caller = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Say what was done with a request and why, or why nothing was."""
    from dataclasses import asdict

    from gateway.ledger.printing import row_text
    from gateway.ledger.rows import select_rows
    from gateway.storage.databases import databases_of

    if request_id and last:
        raise InputError("give a request id or --last, not both")
    sql = databases_of(home).ledger
    rows = select_rows(sql, 1, caller, id=request_id.strip()) if request_id else select_rows(sql, last or 1, caller)
    if request_id and not rows:
        raise GatewayError(f"the ledger holds no request {request_id}")
    if as_json:
        print_json(asdict(rows[0]) if request_id else list(map(asdict, rows)))
    else:
        typer.echo("\n\n".join(map(row_text, rows)) or "No requests yet.")
