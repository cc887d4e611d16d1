"""Notices successive percentages that were added, by working the task out both ways."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, product
from math import prod

from cortex.check.draft import DraftText, Evidence

_FIGURE = re.compile(
    r"(?<![\w.,])(?P<number>(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,8})?)(?!\d|\.\d)"
    r"(?P<percent> ?%| per ?cent\b)?",
    re.ASCII,
)
_IN_SUCCESSION = re.compile(
    r"\b(?:then|in sequence|sequential\w*|successive\w*|consecutive\w*|followed by|compound\w*|a further|another)\b",
    re.IGNORECASE,
)
_CHANGE = re.compile(
    r"\b(?:discount|off\b|tax|mark-?(?:up|down)|increas|decreas|ris[ei]|rose|rais|f[ae]ll|drop|gr[oe]w|cut|reduc|gain|los[est]"
    r"|interest|fee|surcharge|up\b|down\b)",
    re.IGNORECASE,
)
_SAME_BASE = re.compile(
    r"\b(?:additive\w*|percentage points?|(?:of|on|to) the (?:original|list|same))\b", re.IGNORECASE
)
_MAX_RATES = 4
_MAX_BASES = 12
_NEARBY_CHARS = 400
_CENT = Decimal("0.01")

Figures = dict[Decimal, re.Match[str]]


def _number(figure: re.Match[str]) -> Decimal:
    return Decimal(figure["number"].replace(",", ""))


def _figures(text: str) -> tuple[Figures, Figures]:
    """The first mention of each amount, and of each percentage."""
    amounts: Figures = {}
    rates: Figures = {}
    for figure in _FIGURE.finditer(text):
        mentions = rates if figure["percent"] else amounts
        mentions.setdefault(_number(figure), figure)
    return amounts, rates


def _successions(source: str) -> Iterator[tuple[list[Decimal], list[Decimal]]]:
    """Runs of rates that the source applies one after another, each with the amounts that stand near it."""
    for paragraph in re.finditer(r"(?:[^\n]++\n?)++", source):
        figures = _FIGURE.finditer(source, *paragraph.span())
        rates = list(islice((figure for figure in figures if figure["percent"]), _MAX_RATES + 1))
        if not 2 <= len(rates) <= _MAX_RATES or rates[-1].end() - rates[0].start() > _NEARBY_CHARS:
            continue
        words = source[max(rates[0].start() - 100, paragraph.start()) : min(rates[-1].end() + 100, paragraph.end())]
        if _IN_SUCCESSION.search(words) and _CHANGE.search(words) and not _SAME_BASE.search(words):
            nearby = source[max(rates[0].start() - _NEARBY_CHARS, 0) : rates[-1].end() + _NEARBY_CHARS]
            bases = sorted(_figures(nearby)[0], reverse=True)[:_MAX_BASES]
            for size in range(len(rates), 1, -1):
                yield [_number(rate) for rate in rates[:size]], [base for base in bases if base > 1]


def _is_given(value: Decimal, figures: Figures) -> bool:
    return value < 10**20 and any(round(value, places) in figures for places in (2, 1, 0))


def find(draft: DraftText) -> Iterator[Evidence]:
    amounts, stated_rates = _figures(draft.text)
    given_amounts, given_rates = _figures(draft.source)
    new_amounts = {value: figure for value, figure in amounts.items() if value not in given_amounts}
    new_rates = {value: figure for value, figure in stated_rates.items() if value not in given_rates}
    for rates, bases in _successions(draft.source):
        # Words do not say reliably which way each rate goes, so every combination is worked out.
        ways = [
            [sign * rate / 100 for sign, rate in zip(signs, rates, strict=True)]
            for signs in product((-1, 1), repeat=len(rates))
        ]
        factors = [(1 + sum(way, Decimal()), Decimal(prod(1 + change for change in way))) for way in ways]
        if any(
            _is_given(abs(1 - compounded) * 100, new_rates)
            or any(_is_given(base * compounded, new_amounts) for base in bases)
            for _, compounded in factors
        ):
            return
        listed = " and ".join(f"{rate:f}%" for rate in rates)
        for (added, compounded), base in product(factors, bases):
            if figure := new_amounts.get((base * added).quantize(_CENT)):
                detail = f"{figure[0]} is {base:f} with {listed} added together; applied in turn they give"
                yield Evidence(*figure.span(), f"{detail} {base * compounded:.2f}")
                return
        if figure := new_rates.get(sum(rates, Decimal())):
            yield Evidence(*figure.span(), f"{figure[0]} is the sum of {listed}, which apply in turn and so multiply")
            return
