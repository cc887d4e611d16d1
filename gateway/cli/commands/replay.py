from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.errors import InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway replay ~/.claude/projects --cache-lifetime 1h")(replay)


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Default: your Claude Code, Codex and pi logs.", metavar="[FILE|FOLDER]..."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Use this model's prices and window.", metavar="ID")] = None,
    ignore_times: Annotated[bool, typer.Option("--ignore-times", help="Assume that the cache never expires.")] = False,
    cache_lifetime: Annotated[
        str | None, typer.Option(help="Pause after which the cache is gone, such as 1h.", metavar="TIME")
    ] = None,
    cache_read: Annotated[
        float | None, typer.Option(help="Price of a cache read, as a share of the input price.", metavar="SHARE")
    ] = None,
    cache_write: Annotated[float | None, typer.Option(help="The same for a cache write.", metavar="SHARE")] = None,
    unlogged_tokens: Annotated[
        int | None, typer.Option(min=0, help="Size of the system text and tools that the logs leave out.", metavar="N")
    ] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Estimate what the gateway would have saved on saved conversations. Nothing is sent or stored."""
    import json

    from rich.console import Console
    from rich.progress import track

    from gateway import replay as api
    from gateway.replay.table import table
    from gateway.settings import find_home, load_settings, validated

    settings = load_settings(find_home(home))
    given = {"cache_lifetime": cache_lifetime, "cache_read": cache_read, "cache_write": cache_write}
    profile = validated({"profiles": {"*": {k: v for k, v in given.items() if v is not None}}}).profiles["*"]
    assumed = api.Assumptions(model, ignore_times, profile, unlogged_tokens)
    console = Console(stderr=True)
    files = api.conversation_files(paths or ())
    shown = track(files, "Replaying", console=console, transient=True, disable=not console.is_terminal)
    results = list(api.replay_files(shown, paths or (), settings, assumed))
    outcomes = [result for result in results if isinstance(result, api.Outcome)]
    skipped = [result.reason for result in results if isinstance(result, api.Skipped)]
    for reason in skipped:
        typer.echo(f"Skipped: {reason}", err=True)
    if not outcomes:
        raise InputError("none of these files holds a conversation to replay")
    details = {"estimated": True, "conversations": [outcome.summary() for outcome in outcomes], "skipped": skipped}
    typer.echo(json.dumps(api.totals(outcomes) | details, indent=2) if as_json else table(outcomes))
