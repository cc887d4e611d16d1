from __future__ import annotations

import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import answer, print_json
from gateway.errors import InputError

if TYPE_CHECKING:
    from gateway.storage.key_usage import Spent
    from gateway.storage.keys import AccessKey, KeyLimits

Name = Annotated[str, typer.Argument(help="Whose key it is. Archive and reports go by this name.", metavar="NAME")]
MonthlyUsd = Annotated[
    str | None, typer.Option(help="Dollars that it may spend in a calendar month (UTC), or none.", metavar="N")
]
Rpm = Annotated[str | None, typer.Option(help="Requests that it may make in any minute, or none.", metavar="N")]
Expires = Annotated[
    str | None,
    typer.Option(help="When it stops working: 90d from now, a date such as 2030-03-01 (UTC), or none.", metavar="WHEN"),
]

_MAX_RPM = 100_000


def register(app: typer.Typer) -> None:
    example = "Example: gateway key create alice --monthly-usd 200 --rpm 60 --expires 90d"
    group = typer.Typer(
        help="Named access keys, each with its own archive and limits.", epilog=example, no_args_is_help=True
    )
    group.command(epilog=example)(create)
    group.command("set", epilog="Example: gateway key set alice --monthly-usd 300 --expires none")(set_)
    group.command("list", epilog="Example: gateway key list --json")(list_)
    group.command(epilog="Example: gateway key revoke alice")(revoke)
    app.add_typer(group, name="key")


def _dollars(text: str) -> float:
    if not re.fullmatch(r"\$?([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)", text):
        raise InputError(f"--monthly-usd {text!r} is neither an amount such as 200 or 12.50 nor none")
    return float(text.removeprefix("$"))


def _rate(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= _MAX_RPM:
        raise InputError(f"--rpm {text!r} is neither a whole number from 1 to {_MAX_RPM} nor none")
    return int(text)


def _expiry(text: str) -> float:
    from cortex.settings.units import parse_duration

    try:
        if text[-1:].isalpha() and "-" not in text:
            moment = datetime.fromtimestamp(time.time() + parse_duration(text), UTC)
        else:
            moment = datetime.fromisoformat(text)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"--expires {text!r} is not a duration such as 90d, a date such as 2030-03-01, or none"
        ) from None
    if seconds <= time.time():
        raise InputError(f"--expires {text} is not in the future; to end a key now, use gateway key revoke")
    return seconds


def _given_limits(monthly_usd: str | None, rpm: str | None, expires: str | None) -> dict[str, Any]:
    """By their names in `KeyLimits`. One that is given as none is None, and one that is not given is left out."""
    given: dict[str, Any] = {}
    for name, text, parse in (
        ("monthly_usd", monthly_usd, _dollars),
        ("rpm", rpm, _rate),
        ("expires", expires, _expiry),
    ):
        if text is not None:
            given[name] = None if text.strip().lower() in ("none", "never") else parse(text.strip())
    return given


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _limits_json(limits: KeyLimits) -> dict[str, object]:
    return {"monthly_usd": limits.monthly_usd, "rpm": limits.rpm, "expires": _moment(limits.expires)}


def _limits_text(limits: KeyLimits) -> str:
    parts = []
    if limits.monthly_usd is not None:
        parts.append(f"${limits.monthly_usd:,.2f} a month")
    if limits.rpm is not None:
        parts.append(f"{limits.rpm:,} rpm")
    if limits.expires is not None:
        parts.append(f"until {_moment(limits.expires)}")
    return ", ".join(parts) or "no limits"


def create(
    name: Name,
    monthly_usd: MonthlyUsd = None,
    rpm: Rpm = None,
    expires: Expires = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Make a key and print it, once. From the first key on, every request needs one."""
    from gateway.storage.databases import databases_of
    from gateway.storage.keys import NO_LIMITS, create_key, latest_key

    given = _given_limits(monthly_usd, rpm, expires)
    sql = databases_of(home).keys
    earlier = latest_key(sql, name)
    # Replacing a leaked key must not lift its limits.
    inherited = earlier.limits if earlier else NO_LIMITS
    if earlier and earlier.has_expired:
        inherited = replace(inherited, expires=None)
    limits = replace(inherited, **given)
    key = create_key(sql, name, limits)
    if as_json:
        print_json({"name": name, "key": key} | _limits_json(limits))
    else:
        typer.echo(key)
        typer.echo("This key is not shown again. Clients send it in the X-Gateway-Key header.", err=True)
        typer.echo(f"{name}: {_limits_text(limits)}.", err=True)
    if earlier:
        typer.echo(f"It takes over the archive, reports and spending of the revoked key named {name}.", err=True)


def set_(
    name: Name,
    monthly_usd: MonthlyUsd = None,
    rpm: Rpm = None,
    expires: Expires = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Change a key's limits. Those that you leave out stay as they are."""
    from gateway.storage.databases import databases_of
    from gateway.storage.keys import change_limits

    if not (given := _given_limits(monthly_usd, rpm, expires)):
        raise InputError("give --monthly-usd, --rpm or --expires")
    limits = change_limits(databases_of(home).keys, name, given)
    text = f"{name}: {_limits_text(limits)}. Running gateways follow within two seconds."
    answer(as_json, {"name": name} | _limits_json(limits), text)


def _key_json(key: AccessKey, spent: Spent) -> dict[str, object]:
    return {
        "name": key.name,
        "created": _moment(key.created),
        "revoked": _moment(key.revoked),
        **_limits_json(key.limits),
        "month_usd": spent.usd,
        "month_assumed_usd": spent.assumed_usd,
    }


def _state_text(key: AccessKey, spent: Spent) -> str:
    if key.revoked:
        return f"revoked {_moment(key.revoked)}"
    state = "active"
    if key.has_expired:
        state = "expired"
    elif key.limits.monthly_usd is not None and spent.usd >= key.limits.monthly_usd:
        state = "at its cap"
    text = f"{state}  {_limits_text(key.limits)}  spent ${spent.usd:,.2f} this month"
    if spent.assumed_usd:
        text += f", ${spent.assumed_usd:,.2f} of it at an assumed price"
    return text


def list_(as_json: AsJson = False, home: Home = None) -> None:
    """Show each key's state and limits, and what its name has spent this month."""
    from gateway.storage.databases import databases_of
    from gateway.storage.key_usage import spent_this_month
    from gateway.storage.keys import list_keys

    sql = databases_of(home).keys
    keys = [(key, spent_this_month(sql, key.name)) for key in list_keys(sql)]
    width = max((len(key.name) for key, _ in keys), default=0)
    lines = [f"{key.name:<{width}}  created {_moment(key.created)}  {_state_text(key, spent)}" for key, spent in keys]
    text = "\n".join(lines) or "No named keys. Make one with: gateway key create NAME"
    answer(as_json, [_key_json(key, spent) for key, spent in keys], text)


def revoke(name: Name, home: Home = None) -> None:
    """Refuse a key from now on, on every running gateway. Its archive and reports are kept."""
    from gateway.storage.databases import databases_of
    from gateway.storage.keys import revoke_key

    revoke_key(databases_of(home).keys, name)
    typer.echo(f"The key of {name} is revoked. Running gateways refuse it within two seconds.")
