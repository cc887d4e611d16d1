"""What the commands that read the ledger and the archive share."""

import json
import time
from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from gateway.errors import InputError


def known_caller(context: typer.Context, name: str | None) -> str | None:
    """The check of a --caller option. A mistyped name would look like someone who has done nothing."""
    if name is None or context.resilient_parsing:
        return name
    from difflib import get_close_matches

    from gateway.storage.callers import known_callers
    from gateway.storage.databases import databases_of

    known = known_callers(databases_of(context.params.get("home")))
    if name not in known:
        similar = get_close_matches(name, known, 1)
        hint = f"did you mean {similar[0]}?" if similar else "see gateway key list"
        raise InputError(f"--caller: nobody is named {name}; {hint}")
    return name


Caller = Annotated[
    str | None,
    typer.Option(help="Only this access key's name. Default: everyone.", metavar="NAME", callback=known_caller),
]
Breakdown = Annotated[
    Literal["day", "model", "project", "conversation", "client", "caller", "cause"] | None,
    typer.Option(help="Break the spend down, dearest first."),
]
Lines = Annotated[int, typer.Option(min=1, help="The most lines in a --by table. JSON has all.", metavar="N")]
Apply = Annotated[bool, typer.Option("--apply", help="Delete. Without it, only show what would go.")]
Port = Annotated[int | None, typer.Option(help="The gateway's port, if it was given as a flag.")]
Since = Annotated[
    str | None, typer.Option(help="A duration such as 12h or 7d, or a date such as 2026-03-01.", metavar="WHEN")
]


def start_time(since: str | None) -> float | None:
    """A date or time without a zone is UTC, as a report's days are."""
    from cortex.settings.units import parse_duration

    if since is None:
        return None
    try:
        if since.strip()[-1:].isalpha() and "-" not in since:
            return max(0.0, time.time() - float(parse_duration(since)))
        moment = datetime.fromisoformat(since.strip())
        return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp())
    except (ValueError, OverflowError):
        raise InputError(f"--since {since!r} is neither a duration such as 7d nor a date such as 2026-03-01") from None


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2, ensure_ascii=False))


def answer(as_json: bool, value: object, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        typer.echo(text)
