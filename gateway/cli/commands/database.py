from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.errors import InputError


def register(app: typer.Typer) -> None:
    example = "Example: gateway database move postgresql://gateway@db.internal/gateway"
    group = typer.Typer(help="Work with the PostgreSQL database of a team.", epilog=example, no_args_is_help=True)
    group.command(epilog=example)(move)
    app.add_typer(group, name="database")


def move(
    url: Annotated[
        str | None, typer.Argument(help="A postgresql:// URL. Default: the database setting.", metavar="URL")
    ] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Copy a home's keys, archive and ledger into PostgreSQL. Safe to repeat; the SQLite files are kept."""
    from gateway.cli.scope import print_json
    from gateway.settings import find_home, load_settings
    from gateway.storage import to_postgres
    from gateway.storage.databases import in_files, on_server

    folder = find_home(home)
    if not (url := load_settings(folder, {"database": url}).database):
        raise InputError("give the URL of the database, or set GATEWAY_DATABASE")
    counts = to_postgres.move(in_files(folder), on_server(url))
    if as_json:
        print_json(counts)
    else:
        typer.echo("PostgreSQL now holds this home's " + ", ".join(f"{what}: {n:,}" for what, n in counts.items()))
        typer.echo("Set GATEWAY_DATABASE to its URL for every gateway and command that should use it.")
