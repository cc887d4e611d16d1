"""Detectors compute or parse, and stay silent when in doubt. To add one, write its module and list it here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cortex.check.detectors import (
    arithmetic,
    code_blocks,
    endings,
    lengths,
    percentages,
    placeholders,
    quotations,
    tables,
    totals,
)
from cortex.check.draft import DraftText, Evidence


@dataclass(frozen=True, slots=True)
class Detector:
    name: str
    find: Callable[[DraftText], Iterable[Evidence]]
    skill: str
    """The skill that repairs what it finds."""
    covers: str
    """What it looks at, in words for the user."""


DETECTORS = (
    Detector("arithmetic", arithmetic.find, "redo-arithmetic", "written-out equations"),
    Detector("total", totals.find, "redo-arithmetic", "totals that follow their parts"),
    Detector("table-total", tables.find, "redo-arithmetic", "totals of tables and lists"),
    Detector("added-percentages", percentages.find, "compound-rates", "successive percentages"),
    Detector("length", lengths.find, "fit-the-length", "stated length limits"),
    Detector("code-block", code_blocks.find, "fix-syntax", "JSON and Python syntax"),
    Detector("placeholder", placeholders.find, "fill-placeholders", "unfilled placeholders"),
    Detector("cut-off", endings.find, "finish-the-answer", "a cut-off ending"),
    Detector("quotation", quotations.find, "quote-exactly", "attributed quotations"),
)
