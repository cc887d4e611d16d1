import time

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Apply, Caller, answer


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Delete old ledger rows, or all of them.", epilog="Example: gateway ledger cleanup", no_args_is_help=True
    )
    group.command(epilog="Example: gateway ledger cleanup --apply")(cleanup)
    group.command(epilog="Example: gateway ledger reset --apply")(reset)
    app.add_typer(group, name="ledger")


def _tell(rows: int, applied: bool, as_json: bool) -> None:
    from gateway.ledger.wording import count

    preview = f"Would delete {count(rows, 'request')}. Add --apply to delete them." if rows else "Nothing to delete."
    answer(
        as_json, {"applied": applied, "requests": rows}, f"Deleted {count(rows, 'request')}." if applied else preview
    )


def cleanup(apply: Apply = False, as_json: AsJson = False, home: Home = None) -> None:
    """Delete the days that are older than ledger_retention."""
    from gateway.settings import find_home, load_settings
    from gateway.storage.databases import databases_of
    from gateway.storage.retention import ledger

    sql = databases_of(home).ledger
    before = ledger.start_of_day(time.time() - load_settings(find_home(home)).ledger_retention)
    _tell(ledger.prune(sql, before) if apply else ledger.count_rows(sql, None, before), apply, as_json)


def reset(apply: Apply = False, caller: Caller = None, as_json: AsJson = False, home: Home = None) -> None:
    """Delete every row and total. The archive is left alone."""
    from gateway.storage.databases import databases_of, exists
    from gateway.storage.retention import ledger

    sql = databases_of(home).ledger
    rows = ledger.count_rows(sql, caller)
    if apply and exists(sql):
        ledger.reset(sql, caller)
    _tell(rows, apply, as_json)
