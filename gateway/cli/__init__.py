"""The `gateway` command. Every module in `commands` adds its own commands."""

import importlib
import io
import pkgutil
import sys

import typer

from archive.sql import StorageError
from gateway.cli import commands
from gateway.errors import GatewayError


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="gateway",
        help="Cortexgate: a proxy that cuts the bill of long AI conversations and loses nothing.",
        epilog="Example: gateway demo",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    # Output is UTF-8 whatever the locale, so that recalled text and JSON stay exact.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        build_app()(prog_name="gateway")
    except (GatewayError, StorageError, OSError) as error:
        typer.echo(f"gateway: {error}", err=True)
        sys.exit(error.exit_code if isinstance(error, GatewayError) else 1)
