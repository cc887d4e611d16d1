"""Sizes and durations as people write them."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_QUANTITY = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)\s*([A-Za-z]*)")
_BYTES = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def _parse(value: Any, units: dict[str, int], wanted: str) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not {wanted}")
    if not isinstance(value, str):
        return value
    factors = {"": 1} | {name.lower(): factor for name, factor in units.items()}
    found = _QUANTITY.fullmatch(value.strip())
    # As a duration, a capital M could as well mean months.
    if not found or found[2] == "M" or (unit := found[2].lower().replace("ib", "b")) not in factors:
        raise ValueError(f"{value!r} is not {wanted}")
    return round(float(found[1]) * factors[unit])


def parse_size(value: Any) -> Any:
    return _parse(value, _BYTES, "a size such as 4096, 64KB or 2GB")


def parse_duration(value: Any) -> Any:
    return _parse(value, _SECONDS | {"w": 604_800}, "a duration such as 90s, 15m, 12h or 30d")


def _format(amount: int, units: dict[str, int]) -> str:
    name = max(
        (name for name in units if amount % units[name] == 0 and units[name] <= max(amount, 1)), key=units.__getitem__
    )
    return f"{amount // units[name]}{name}"


def format_size(size: int) -> str:
    return _format(size, _BYTES)


def approximate_size(size: int) -> str:
    name = max((name for name in _BYTES if _BYTES[name] <= max(size, 1)), key=_BYTES.__getitem__)
    return f"{size / _BYTES[name]:.1f}".removesuffix(".0") + f" {name}"


def format_duration(seconds: int) -> str:
    return _format(seconds, _SECONDS)


def _parse_list(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _at_least(least: int, written: str) -> AfterValidator:
    def check(amount: int) -> int:
        if amount < least:
            raise ValueError(f"must be at least {written}; is its unit missing?")
        return amount

    return AfterValidator(check)


Size = Annotated[int, BeforeValidator(parse_size), Field(ge=0, json_schema_extra={"unit": "size"})]
Duration = Annotated[int, BeforeValidator(parse_duration), Field(ge=1, json_schema_extra={"unit": "duration"})]
# These two delete data, so a 30 that was meant as days must not pass for seconds.
Lifetime = Annotated[Duration, _at_least(_SECONDS["h"], "1h")]
Quota = Annotated[Size, _at_least(_BYTES["MB"], "1MB")]
Names = Annotated[tuple[str, ...], BeforeValidator(_parse_list)]
