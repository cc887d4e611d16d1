from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Breakdown, Lines, Since, print_json, start_time
from gateway.errors import InputError

_WITHOUT_COUNTS = "For logs without token counts"


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway replay --since 30d --by project")(replay)


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Default: your Claude Code, Codex, opencode and pi logs.", metavar="[FILE|FOLDER]..."),
    ] = None,
    since: Since = None,
    by: Breakdown = None,
    limit: Lines = 25,
    model: Annotated[str | None, typer.Option(help="Use this model's prices and window.", metavar="ID")] = None,
    cache_read: Annotated[
        float | None, typer.Option(help="Price of a cache read, as a share of the input price.", metavar="SHARE")
    ] = None,
    cache_write: Annotated[float | None, typer.Option(help="The same for a cache write.", metavar="SHARE")] = None,
    cache_lifetime: Annotated[
        str | None,
        typer.Option(help=f"{_WITHOUT_COUNTS}: the pause after which the cache is gone, such as 1h.", metavar="TIME"),
    ] = None,
    ignore_times: Annotated[
        bool, typer.Option("--ignore-times", help=f"{_WITHOUT_COUNTS}: assume that the cache never expires.")
    ] = False,
    unlogged_tokens: Annotated[
        int | None,
        typer.Option(min=0, help=f"{_WITHOUT_COUNTS}: the size of the system text and tools left out.", metavar="N"),
    ] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Show what your saved conversations cost, and what the gateway would have saved. Nothing is sent or stored."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from cortex.spending.sums import By
    from gateway import replay as api
    from gateway.ledger.printing import printable
    from gateway.replay.printing import replay_json, replay_text
    from gateway.settings import find_home, load_settings, validated

    settings = load_settings(find_home(home))
    flags = {"cache_lifetime": cache_lifetime, "cache_read": cache_read, "cache_write": cache_write}
    given = {name: value for name, value in flags.items() if value is not None}
    profile = validated({"profiles": {"*": given}}).profiles["*"]
    assumed = api.Assumptions(model, profile, ignore_times, unlogged_tokens, start_time(since))
    files = api.conversation_files(paths or ())

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # Without a thread to refresh it, since the workers are forked.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Replaying", total=len(files))
        replayed = api.replay_files(
            files, paths or (), settings, assumed, lambda: bar.update(task, advance=1, refresh=True)
        )

    for line in [*replayed.notices, *(f"Skipped: {reason}" for reason in replayed.skipped)]:
        typer.echo(printable(line), err=True)
    if not replayed.outcomes and since:
        raise InputError(f"these logs hold no request since {since}")
    if not replayed.outcomes:
        raise InputError("none of these files holds a conversation to replay")
    if as_json:
        print_json(replay_json(replayed, By(by) if by else None))
    else:
        typer.echo(replay_text(replayed, By(by) if by else None, limit))
