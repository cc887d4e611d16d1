import typer

from gateway.cli.options import Home


def register(app: typer.Typer) -> None:
    app.command(epilog="""Example: echo '{"session_id": "ID"}' | gateway statusline""")(statusline)


def statusline(home: Home = None) -> None:
    """Print a conversation's context size, spend, saving and last fold, for Claude Code's status line."""
    from gateway.statusline import print_status_line

    raise typer.Exit(print_status_line(home))
