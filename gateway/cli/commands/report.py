import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Breakdown, Caller, Lines, Since, print_json, start_time


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway report --since 7d --by project")(report)


def report(
    since: Since = None,
    by: Breakdown = None,
    limit: Lines = 25,
    caller: Caller = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Show what was spent and saved, where the money went, and how to spend less."""
    from cortex.spending.sums import By
    from gateway.offline.reporting import SpendReport
    from gateway.storage.databases import databases_of

    built = SpendReport(databases_of(home), start_time(since), caller, By(by) if by else None)
    if as_json:
        print_json(built.as_json())
    else:
        typer.echo(built.as_text(limit))
