"""Numbers as prose writes them: in digits or in English words, with any currency."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_SMALL = {word: value for value, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_UNDER_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(list(_SMALL)[1:10])}))?|{'|'.join(_SMALL)})\b"
_UNDER_1000 = rf"{_UNDER_100}(?: hundred\b(?: (?:and )?{_UNDER_100})?)?"
_IN_WORDS = rf"{_UNDER_1000}(?: thousand\b(?: (?:and )?{_UNDER_1000})?)?"
_IN_DIGITS = r"(?:[0-9]{1,3}(?:,[0-9]{3}){1,4}|[0-9]{1,15})(?:\.[0-9]{1,8})?(?![0-9]|[.,][0-9])"
NUMBER = rf"(?<![\w.])(?<![0-9],)(?>{_IN_DIGITS}|{_IN_WORDS})"
"""For patterns that ignore case."""

_FIGURE = re.compile(
    rf"(?P<symbol>[$€£¥])?(?P<number>{NUMBER})(?: ?(?P<currency>dollars?\b|euros?\b|USD\b|EUR\b|GBP\b|[€£]))?",
    re.IGNORECASE,
)
_SYMBOLS = {"dol": "$", "usd": "$", "eur": "€", "gbp": "£"}


def value_of(number: str) -> Decimal:
    """Of a match of NUMBER."""
    if number[0].isdigit():
        return Decimal(number.replace(",", ""))
    thousands = rest = 0
    for word in re.split("[ -]", number.lower()):
        if word == "thousand":
            thousands, rest = rest, 0
        elif word == "hundred":
            rest *= 100
        else:
            rest += _SMALL.get(word, 0) + _TENS.get(word, 0)
    return Decimal(thousands * 1000 + rest)


@dataclass(frozen=True, slots=True)
class Figure:
    value: Decimal
    currency: str
    start: int
    end: int


def figures_in(text: str) -> Iterator[Figure]:
    for found in _FIGURE.finditer(text):
        currency = (found["symbol"] or found["currency"] or "").lower()
        yield Figure(value_of(found["number"]), _SYMBOLS.get(currency[:3], currency), *found.span())


def rounds_to(exact: Decimal, stated: Decimal, terms: int = 1) -> bool:
    """Whether `stated` may be `exact`, if it and each of `terms` were rounded to the digits that it shows."""
    last_digit = Decimal(1).scaleb(int(stated.as_tuple().exponent))
    return abs(exact - stated) < last_digit * (terms + 1) / 2
