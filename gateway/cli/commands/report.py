import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Caller, Since, print_json, start_time


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway report --since 7d")(report)


def report(since: Since = None, caller: Caller = None, as_json: AsJson = False, home: Home = None) -> None:
    """Show net savings, defects and repairs, by day and model."""
    from gateway.ledger.printing import print_report
    from gateway.ledger.report import build_report
    from gateway.storage.databases import databases_of

    built = build_report(databases_of(home).ledger, start_time(since), caller)
    if as_json:
        print_json(built.as_json())
    else:
        print_report(built)
