from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import Home


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway handoff codex")(handoff)


def handoff(
    client: Annotated[str, typer.Argument(help="claude, codex, opencode, pi or aider.", metavar="CLIENT")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="The client's own arguments.", metavar="[-- ARGUMENT...]")
    ] = None,
    conversation: Annotated[
        Path | None,
        typer.Option("--from", help="A conversation's id or file. Default: this folder's latest.", metavar="ID"),
    ] = None,
    goal: Annotated[str | None, typer.Option(help="What the new conversation is for.", metavar="TEXT")] = None,
    budget: Annotated[
        int, typer.Option(min=1, help="Tokens for the capsule. It grows if your rules need more.", metavar="N")
    ] = 3_000,
    home: Home = None,
) -> None:
    """Go on with this folder's latest conversation in another client."""
    from gateway.launch import run as launcher
    from gateway.offline import capsules
    from gateway.settings import find_home

    launcher.check_can_resume(client)
    if conversation:
        transcript = capsules.load_transcript(conversation, last=False, home=home)
    else:
        transcript = capsules.latest_transcript(home, or_of_no_project=False)
    capsule = capsules.recallable_capsule(transcript, goal, budget, home)
    typer.echo(
        f"gateway: Opening {client} with a capsule of about {capsule.tokens:,} tokens "
        f"from {capsule.source_messages:,} messages.",
        err=True,
    )
    # Only a gateway that intervenes can answer a recall.
    raise typer.Exit(launcher.run([client, *(arguments or ())], find_home(home), "intervene", None, capsule.prompt))
