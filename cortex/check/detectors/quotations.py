"""Looks up each quotation that the draft attributes to its source."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from cortex.check.draft import DraftText, Evidence

_MIN_WORDS = 4
_MAX_QUOTATIONS = 500
_DOCUMENT = (
    r"(?:the|your|this) (?:\w+ )?(?:task|source|text|passage|document|report|article|paper|e-?mail|letter|memo|notes?"
    r"|policy|contract|clause|spec|specification|transcript|brief|author|customer)"
)
_SPEAKER = rf"(?i:{_DOCUMENT}|you)|(?P<name>[A-Z][a-z]{{2,30}}+)"
_SAYS = r"(?:\w+ly |also )?(?:says|said|states|stated|writes|wrote|reads|notes|concludes)"
_IN_MARKS = r'["“](?P<words>[^"“”]{1,1000}+)["”]'
_THEN_QUOTED = rf"[,:]?\s{{1,3}}(?:that )?\*{{0,2}}{_IN_MARKS}"
_ATTRIBUTED = (
    re.compile(rf"\b(?:{_SPEAKER}) {_SAYS}{_THEN_QUOTED}"),
    re.compile(rf"\b(?:{_SPEAKER}) {_SAYS}:\s{{1,3}}> (?P<words>[^\n]{{1,1000}}+)"),
    re.compile(rf"\b(?i:according to|to quote) (?:{_SPEAKER}){_THEN_QUOTED}"),
    re.compile(rf"(?<!\S){_IN_MARKS}(?<!\..),? (?:{_SPEAKER}) {_SAYS}[.,]"),
)
_GAP = re.compile(r"\.\.\.|…|\[[^\[\]]*\]")
_PRONOUNS = frozenset({"This", "That", "Which", "One", "She", "They"})


def _words(text: str) -> str:
    """Case, punctuation, emphasis and line breaks do not make a misquotation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def find(draft: DraftText) -> Iterator[Evidence]:
    quotations = [each for pattern in _ATTRIBUTED for each in islice(pattern.finditer(draft.prose), _MAX_QUOTATIONS)]
    source = _words(draft.source) if quotations else ""
    for quotation in quotations:
        if (name := quotation["name"]) and (name in _PRONOUNS or name not in draft.source):
            continue  # Someone who is not in the source is being quoted from elsewhere.
        start, end = quotation.span("words")
        pieces = [_words(piece) for piece in _GAP.split(draft.text[start:end])]
        if any(piece.count(" ") + 1 >= _MIN_WORDS and piece not in source for piece in pieces):
            yield Evidence(start, end, "these words are not in the source")
