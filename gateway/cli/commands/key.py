from datetime import UTC, datetime
from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home

Name = Annotated[str, typer.Argument(help="Whose key it is. Archive and reports go by this name.", metavar="NAME")]


def register(app: typer.Typer) -> None:
    example = "Example: gateway key create alice"
    group = typer.Typer(help="Named access keys, each with its own archive.", epilog=example, no_args_is_help=True)
    group.command(epilog=example)(create)
    group.command("list", epilog="Example: gateway key list --json")(list_)
    group.command(epilog="Example: gateway key revoke alice")(revoke)
    app.add_typer(group, name="key")


def create(name: Name, as_json: AsJson = False, home: Home = None) -> None:
    """Make a key and print it, once. From the first key on, every request needs one."""
    from gateway.cli.scope import print_json
    from gateway.storage.databases import databases_of
    from gateway.storage.keys import create_key, list_keys

    sql = databases_of(home).keys
    is_successor = name in {key.name for key in list_keys(sql)}
    key = create_key(sql, name)
    if as_json:
        print_json({"name": name, "key": key})
    else:
        typer.echo(key)
        typer.echo("This key is not shown again. Clients send it in the X-Gateway-Key header.", err=True)
    if is_successor:
        typer.echo(f"It opens the archive and reports of the revoked key named {name}.", err=True)


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def list_(as_json: AsJson = False, home: Home = None) -> None:
    """Show each key's name and when it was made and revoked."""
    from gateway.cli.scope import print_json
    from gateway.storage.databases import databases_of
    from gateway.storage.keys import list_keys

    keys = list_keys(databases_of(home).keys)
    if as_json:
        return print_json(
            [{"name": k.name, "created": _moment(k.created), "revoked": _moment(k.revoked)} for k in keys]
        )
    width = max((len(key.name) for key in keys), default=0)
    for key in keys:
        state = f"revoked {_moment(key.revoked)}" if key.revoked else "active"
        typer.echo(f"{key.name:<{width}}  created {_moment(key.created)}  {state}")
    if not keys:
        typer.echo("No named keys. Make one with: gateway key create NAME")
    return None


def revoke(name: Name, home: Home = None) -> None:
    """Refuse a key from now on, on every running gateway. Its archive and reports are kept."""
    from gateway.storage.databases import databases_of
    from gateway.storage.keys import revoke_key

    revoke_key(databases_of(home).keys, name)
    typer.echo(f"The key of {name} is revoked. Running gateways refuse it within two seconds.")
