from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Caller, print_json
from gateway.errors import GatewayError, InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway inspect --last 5")(inspect)


def inspect(
    name: Annotated[
        str | None,
        typer.Argument(
            help="A request's id, from X-Gateway-Request-Id, or a conversation's: the gateway's or your client's.",
            metavar="[ID]",
        ),
    ] = None,
    last: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Show the newest N requests. Default: 1.", metavar="N")
    ] = None,
    prompt: Annotated[
        bool, typer.Option("--prompt", help="Print the packets and working set that the (latest) request carried.")
    ] = False,
    caller: Caller = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Say what was done with a request or a conversation and why, and what it cost."""
    from dataclasses import asdict

    from gateway.ledger.rows import latest_asked, select_rows
    from gateway.offline import inspecting
    from gateway.storage.databases import databases_of

    if last and (name is not None or prompt):
        raise InputError("--last goes neither with an id nor with --prompt")
    databases = databases_of(home)
    if name is None:
        rows = select_rows(databases.ledger, last or 1, caller)
    else:
        name = name.strip()
        rows = inspecting.rows_named(databases, name, caller)

    if prompt:
        asked = [row for row in rows if row.is_asked] if name else latest_asked(databases.ledger, caller)
        if not asked:
            raise GatewayError("--prompt needs a client's request to a model, and the ledger holds none for this")
        if as_json:
            print_json(inspecting.prompt_json(databases, asked[-1]))
        else:
            typer.echo(inspecting.prompt_text(databases, asked[-1]))
    elif name and name != rows[0].id:
        if as_json:
            print_json(inspecting.conversation_json(databases, rows))
        else:
            typer.echo(inspecting.conversation_text(databases, rows))
    elif as_json:
        print_json(asdict(rows[0]) if name else list(map(asdict, rows)))
    else:
        typer.echo("\n\n".join(inspecting.request_text(databases, row) for row in rows) or "No requests yet.")
