"""Detectors compute or parse, and stay silent when in doubt. To add one, write its module and list it here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cortex.check.detectors import arithmetic, code_blocks, endings, percentages, placeholders, quotations
from cortex.check.draft import DraftText, Evidence


@dataclass(frozen=True, slots=True)
class Detector:
    name: str
    find: Callable[[DraftText], Iterable[Evidence]]
    skill: str
    """The skill that repairs what it finds."""


DETECTORS = (
    Detector("arithmetic", arithmetic.find, "redo-arithmetic"),
    Detector("added-percentages", percentages.find, "compound-rates"),
    Detector("code-block", code_blocks.find, "fix-syntax"),
    Detector("placeholder", placeholders.find, "fill-placeholders"),
    Detector("cut-off", endings.find, "finish-the-answer"),
    Detector("quotation", quotations.find, "quote-exactly"),
)
