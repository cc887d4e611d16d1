"""The tree of commands. Every module in `commands` adds its own."""

import importlib
import pkgutil
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from archive.sql import StorageError
from gateway.cli import commands
from gateway.errors import GatewayError

GROUPS = {
    "Every day": ("replay", "setup", "run", "status", "report", "dashboard", "handoff", "doctor"),
    "Look closer": ("demo", "inspect", "recall", "archive", "export", "statusline"),
    "Work on files": ("capsule", "context", "check", "think", "loop", "skill"),
    "Run a gateway": ("serve", "config", "key", "ledger", "database"),
}


class _GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Everyday commands come first. One that is in no group is still listed."""
        shown = {name: command for name, command in self.commands.items() if not command.hidden}
        grouped = {name for names in GROUPS.values() for name in names}
        width = max(map(len, shown))
        for title, names in (*GROUPS.items(), ("More", sorted(shown.keys() - grouped))):
            rows = [(name.ljust(width), shown[name].get_short_help_str(limit=200)) for name in names if name in shown]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="gateway",
        cls=_GroupedCommands,
        help="Cortexgate: a proxy that cuts the bill of long AI conversations and loses nothing.",
        epilog="Example: gateway replay",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def run_app() -> None:
    try:
        build_app()(prog_name="gateway")
    except (GatewayError, StorageError, OSError) as error:
        typer.echo(f"gateway: {error}", err=True)
        sys.exit(error.exit_code if isinstance(error, GatewayError) else 1)
