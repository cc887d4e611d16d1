from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import Home

_PREVIEW = "Nothing has been changed. Add --apply to do this."


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway setup claude codex --apply")(setup)


def setup(
    clients: Annotated[
        list[str] | None,
        typer.Argument(help="claude, codex, opencode or pi. Default: all that are installed.", metavar="[CLIENT]..."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Do it. Without it, only show what would change.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Restore the clients' files and remove the service.")] = False,
    service: Annotated[bool, typer.Option(help="Install a user service that runs the gateway.")] = True,
    statusline: Annotated[bool, typer.Option(help="Give Claude Code a status line if it has none.")] = True,
    mode: Annotated[
        str | None, typer.Option(help="observe or intervene. Default: the one that you have set, or intervene.")
    ] = None,
    home: Home = None,
) -> None:
    """Send your clients through a gateway that is always on, or take that back."""
    from gateway.settings import find_home
    from gateway.setup import wording
    from gateway.setup.apply import apply as apply_plan
    from gateway.setup.plan import make_plan

    folder = find_home(home).absolute()
    if undo:
        _undo(folder, clients or [], apply)
        return
    plan = make_plan(folder, clients or [], mode=mode, service=service, status_line=statusline)
    _say(wording.plan_lines(plan))
    if apply:
        apply_plan(plan)
        _say(wording.applied_lines(plan))
    else:
        typer.echo(_PREVIEW)


def _undo(home: Path, clients: list[str], apply: bool) -> None:
    from gateway.setup import wording
    from gateway.setup.undo import plan_undo, undo

    if not (steps := plan_undo(home, clients)):
        typer.echo(f"There is nothing to undo in {home}")
        return
    _say(wording.undo_lines(steps))
    if apply:
        undo(home, steps)
        _say(wording.undone_lines(home))
    else:
        typer.echo(_PREVIEW)


def _say(lines: Iterable[str]) -> None:
    typer.echo("\n".join(lines) + "\n")
