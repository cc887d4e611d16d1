"""Counts, shares, sizes, durations and lists, as people write them.

A setting's `Unit` reads a value from the file, a variable or a flag. A value that a person types is checked once
more, and refused where it is valid but probably not what was meant.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, GetCoreSchemaHandler
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, core_schema

_BYTES = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_SIZE_WORDS = {
    1: ("", "b", "byte", "bytes"),
    1 << 10: ("k", "kb", "kib"),
    1 << 20: ("m", "mb", "mib"),
    1 << 30: ("g", "gb", "gib"),
    1 << 40: ("t", "tb", "tib"),
}
_DURATION_WORDS = {
    1: ("", "s", "sec", "secs", "second", "seconds"),
    60: ("m", "min", "mins", "minute", "minutes"),
    3_600: ("h", "hr", "hrs", "hour", "hours"),
    86_400: ("d", "day", "days"),
    604_800: ("w", "week", "weeks"),
}
_COUNT_WORDS = {1: ("",), 1_000: ("k",), 1_000_000: ("m",)}

# The ledger stores whole numbers in 64 bits, and adds them up.
_LARGEST = 1 << 53
_QUANTITY = re.compile(r"([-+]?[0-9.][0-9.,_' ]{0,60}?(?:[eE][-+]?[0-9]{1,2})?) ?([A-Za-z%]*)")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:[,_' ][0-9]{3})+(?:\.[0-9]+)?")
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DOT_BEFORE_THREE_DIGITS = re.compile(r"\s*([1-9][0-9]{0,2})\.([0-9]{3})(?![0-9])")


def _quantity(text: str) -> tuple[Decimal, str] | None:
    """A number and the word after it. A comma groups thousands where it can, and is a decimal comma elsewhere."""
    if not (found := _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text).strip())):
        return None
    digits, word = found.groups()
    if _GROUPED.fullmatch(digits):
        return Decimal(re.sub(r"[,_' ]", "", digits)), word
    if _PLAIN.fullmatch(digits := digits.replace("_", "")):
        return Decimal(digits.replace(",", ".")), word
    return None


def _scaled(text: str, words: Mapping[int, tuple[str, ...]]) -> Decimal | None:
    if not (quantity := _quantity(text)):
        return None
    number, word = quantity
    return next((number * factor for factor, names in words.items() if word.lower() in names), None)


def _refuse_dot_before_three_digits(text: str) -> None:
    if found := _DOT_BEFORE_THREE_DIGITS.match(text):
        whole, rest = found.groups()
        fraction = Decimal(f"{whole}.{rest}").normalize()
        raise ValueError(f"{whole}.{rest} can mean {whole}{rest} or {fraction:f}; write the one that you mean")


def _in_whole_units(amount: int, units: Mapping[str, int]) -> str:
    fitting = [name for name, size in units.items() if amount % size == 0 and size <= max(amount, 1)]
    return f"{amount // units[fitting[-1]]}{fitting[-1]}"


def format_size(size: int) -> str:
    return _in_whole_units(size, _BYTES)


def format_duration(seconds: int) -> str:
    return _in_whole_units(seconds, _SECONDS)


def approximate_size(size: int) -> str:
    name = [name for name, least in _BYTES.items() if least <= max(size, 1)][-1]
    return f"{size / _BYTES[name]:.1f}".removesuffix(".0") + f" {name}"


@dataclass(frozen=True)
class Unit:
    """Stands in a setting's annotation. This one leaves the reading to pydantic."""

    label: str = ""
    """What the range is given in, where the values do not say it themselves."""

    def read(self, value: Any) -> Any:
        return value

    def check_typed(self, text: str, value: Any) -> None:
        """Raises ValueError where `text`, which was read as `value`, probably meant something else."""

    def written(self, value: Any) -> Any:
        """As it stands in the settings file."""
        return str(value) if isinstance(value, Path) else value

    def shown(self, value: Any) -> str:
        """As a person reads it best. Typing these words gives the same value."""
        return str(value).lower() if isinstance(value, bool) else str(self.written(value))

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self.read, handler(source))


@dataclass(frozen=True)
class Amount(Unit):
    wanted: str = "a number"
    most_typed: int | None = None
    """Beyond all real use, so more than this is a slip of the hand."""

    def parse(self, text: str) -> Decimal | float | None:
        raise NotImplementedError

    def read(self, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError(f"{str(value).lower()} is not {self.wanted}")
        amount = self.parse(value) if isinstance(value, str) else value
        if amount is None and value is not None:
            raise ValueError(f"{value[:40]!r} is not {self.wanted}")
        if isinstance(amount, int | float | Decimal) and amount > _LARGEST:
            raise ValueError(f"this is far too large; give {self.wanted}")
        return amount

    def check_typed(self, text: str, value: Any) -> None:
        if self.most_typed and value > self.most_typed:
            raise ValueError(f"must be at most {self.shown(self.most_typed)}")


@dataclass(frozen=True)
class Whole(Amount):
    def parse(self, text: str) -> Decimal | None:
        _refuse_dot_before_three_digits(text)
        amount = _scaled(text.strip().removesuffix(self.label), _COUNT_WORDS)
        return amount if amount is not None and amount == amount.to_integral_value() else None

    def read(self, value: Any) -> Any:
        # TOML has made a float of 500.000 before we see it.
        if self.label == "tokens" and isinstance(value, float) and 1 <= value < 1_000:
            _refuse_dot_before_three_digits(f"{value:.3f}")
        return super().read(value)

    def shown(self, value: Any) -> str:
        return f"{value:,}"


@dataclass(frozen=True)
class Fraction(Amount):
    is_share: bool = False

    def parse(self, text: str) -> float | None:
        if not (quantity := _quantity(text.strip().removeprefix("$"))):
            return None
        number, word = quantity
        if word == "%" and self.is_share:
            return float(number / 100)
        return None if word else float(number)

    def check_typed(self, text: str, value: Any) -> None:
        if re.fullmatch(r"\$?[1-9][0-9]{0,2},[0-9]{3}%?", text):
            raise ValueError(f"{text} can mean {text.replace(',', '')} or {text.replace(',', '.')}; write one of these")
        if self.is_share and value >= 5 and "%" not in text:
            raise ValueError(f"{text} would be {self.shown(value)}; write {text}% if you mean that")

    def shown(self, value: Any) -> str:
        number = Decimal(str(value))
        return f"{(number * 100).normalize():f}%" if self.is_share else f"{number.normalize():f}"


@dataclass(frozen=True)
class Measure(Amount):
    """An amount whose unit is written after it."""

    least_bare: int = 0
    """A smaller number without a unit is likelier meant in a larger unit than the smallest."""
    likely_units: tuple[str, ...] = ()

    def check_typed(self, text: str, value: Any) -> None:
        _refuse_dot_before_three_digits(text)
        if 0 < value < self.least_bare and not text[-1].isalpha():
            spellings = " or ".join(text + unit for unit in self.likely_units)
            raise ValueError(f"{text} needs a unit, as in {spellings}")


@dataclass(frozen=True)
class Bytes(Measure):
    wanted: str = "a size such as 64KB or 2GB"

    def parse(self, text: str) -> int | None:
        amount = _scaled(text, _SIZE_WORDS)
        return None if amount is None else round(amount)

    def written(self, value: Any) -> str:
        return format_size(value)


@dataclass(frozen=True)
class Seconds(Measure):
    wanted: str = "a duration such as 90s, 15m, 12h or 30d"

    def parse(self, text: str) -> int | None:
        amount = _scaled(text, _DURATION_WORDS)
        could_be_months = text.strip().endswith("M")
        return None if amount is None or could_be_months else round(amount)

    def written(self, value: Any) -> str:
        return format_duration(value)


@dataclass(frozen=True)
class NameList(Unit):
    """No name holds a space, a comma or a quote, so however a list is spelled, it falls into the same names."""

    def read(self, value: Any) -> Any:
        if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
            value = ",".join(value)
        if not isinstance(value, str):
            return value
        # Brackets also stand in a pattern such as [Rr]ead, and around an IPv6 address.
        if listed := re.fullmatch(r"""\s*\[(\s*["'“‘].*|[^\[\]:]*)\]\s*""", value, re.DOTALL):
            value = listed[1]
        return re.findall(r"""[^\s,;|"'“”‘’`]+""", value)

    def check_typed(self, text: str, value: Any) -> None:
        for name in value:
            if not re.fullmatch(r"[\w.:/@*?!\[\]-]+", name) or name.count("[") != name.count("]"):
                raise ValueError(f"{name!r} cannot be a name; write names with commas between them")

    def written(self, value: Any) -> list[str]:
        return list(value)

    def shown(self, value: Any) -> str:
        return ", ".join(value)


def unit_of(field: FieldInfo) -> Unit:
    return next((rule for rule in field.metadata if isinstance(rule, Unit)), Unit())


def written(field: FieldInfo, value: Any) -> Any:
    return None if value is None else unit_of(field).written(value)


def shown(field: FieldInfo, value: Any) -> str:
    return "" if value is None else unit_of(field).shown(value)


def range_of(field: FieldInfo) -> str:
    """Such as "from 1 to 200 rounds"; empty for a setting that is no number."""
    unit = unit_of(field)
    least = max((rule.ge for rule in field.metadata if hasattr(rule, "ge")), default=None)
    most = min((rule.le for rule in field.metadata if hasattr(rule, "le")), default=getattr(unit, "most_typed", None))
    if least is None:
        return ""
    if most is None and least == 0 and isinstance(unit, Bytes):
        return "any size, in KB or MB"
    if most is None:
        return " ".join(filter(None, ("at least", unit.shown(least), unit.label)))
    return f"from {unit.shown(least)} to {unit.shown(most)} {unit.label}".rstrip()


parse_size, parse_duration = Bytes().read, Seconds().read

_TOKENS = Whole("tokens", "a number of tokens such as 200,000 or 128k", most_typed=100_000_000)
_SHARE = Fraction(wanted="a share such as 50% or 0.5", is_share=True)

Tokens = Annotated[int, _TOKENS]
OptionalTokens = Annotated[int | None, _TOKENS]
Rounds = Annotated[int, Whole("rounds", "a whole number of rounds", most_typed=1_000_000)]
Count = Annotated[int, Whole(wanted="a whole number")]
Factor = Annotated[float, Fraction(wanted="a number such as 1.5")]
Share = Annotated[float, _SHARE]
OptionalShare = Annotated[float | None, _SHARE]
OptionalPrice = Annotated[float | None, Fraction("dollars", "a price such as 3 or 0.25", most_typed=1_000_000)]
Size = Annotated[int, Field(ge=0), Bytes(least_bare=1_024, likely_units=("KB", "MB"))]
Duration = Annotated[int, Field(ge=1), Seconds(least_bare=300, likely_units=("s", "m"))]
# These two delete data, so a 30 that was meant as days must not pass for seconds.
Lifetime = Annotated[int, Field(ge=_SECONDS["h"]), Seconds(least_bare=_SECONDS["d"], likely_units=("d", "h"))]
Quota = Annotated[int, Field(ge=_BYTES["MB"]), Bytes(least_bare=_BYTES["MB"], likely_units=("MB", "GB"))]
Names = Annotated[tuple[str, ...], NameList()]
