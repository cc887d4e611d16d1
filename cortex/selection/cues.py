"""What the wording of a text says about its standing: explicit markers, rules and corrections."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from cortex.text.sentences import split_sentences

_BINDING_KINDS = (
    "OBJECTIVE",
    "SUCCESS CONDITION",
    "DECISION",
    "CONSTRAINT",
    "INVARIANT",
    "STOP CONDITION",
    "NEXT ACTION",
    "ARTIFACT",
)
_OTHER_KINDS = ("FAILED APPROACH", "COMPLETED", "OPEN QUESTION", "OPEN ACTION", "SUPERSEDES")
_KINDS = "|".join(_BINDING_KINDS + _OTHER_KINDS).replace(" ", "[ _]")
MARKER = re.compile(rf" {{0,3}}(?:[-*] )?(?:\*\*)?({_KINDS})((?: ?\[[A-Z, ]{{1,60}}\]){{0,4}})(?:\*\*)?:(?:\*\*)?")


@dataclass(frozen=True, slots=True)
class Marker:
    kind: str
    tags: frozenset[str]
    content: str
    """In a form that a quotation of it equals: without case, spacing or a full stop."""

    @property
    def binding(self) -> bool:
        return self.kind in _BINDING_KINDS


def marker_of(text: str) -> Marker | None:
    if not (found := MARKER.match(text)):
        return None
    content = " ".join(text[found.end() :].casefold().split()).rstrip(".")
    return Marker(found[1].replace("_", " "), frozenset(re.findall("[A-Z]+", found[2])), content)


_CLAUSE_BREAK = re.compile(r"[:;\0][\s*-]*")


class _Phrases(NamedTuple):
    opening: str
    anywhere: str
    unspaced: str


class Wording:
    """Phrases that count where a sentence opens with them, where a word does, and in scripts without spaces."""

    def __init__(self, opening: str, anywhere: str, unspaced: str) -> None:
        self._opening = re.compile(rf"\0(?:(?:please|and|but|also|oh|ok|okay|wait|sorry),? )?(?:{opening})(?!\w)")
        self._anywhere = re.compile(rf"""[\0 ("](?:{anywhere})""")
        self._unspaced = re.compile(unspaced)

    def found_in(self, sentences: str) -> bool:
        """In text that `sentences_of` has marked."""
        spaced = self._opening.search(sentences) or self._anywhere.search(sentences)
        return bool(spaced or (not sentences.isascii() and self._unspaced.search(sentences)))


def sentences_of(text: str) -> str:
    """Lower case, with a NUL where each sentence or clause opens. A literal first character keeps searches fast."""
    sentences = split_sentences(text.lower().replace("’", "'"))
    return _CLAUSE_BREAK.sub("\0", "\0".join(["", *[sentence.rstrip(".!?") for sentence in sentences], ""]))


_FOREIGN_RULE = _Phrases(
    "nunca|siempre|sempre|jamais|toujours|niemals|immer|никогда|всегда|обязательно|не (?:используй|пиши|трогай)(?:те)?",
    "a partir de ahora|désormais|ab jetzt|ab sofort|отныне",
    "必须|必須|不要(?<!要不要)|禁止|务必|从现在起|必ず|今後は|ないでください|반드시|하지 마",
)
_FOREIGN_CORRECTION = _Phrases(
    "en realidad|corrección|en fait|korrektur|na verdade|поправка|на самом деле|нет, не|вернее|точнее",
    "quise decir|ich meinte|je voulais dire|я имела? в виду|я ошиб|я передумал",
    "更正|改成|改为|说错了|訂正|정정",
)
FOREIGN_RULE, FOREIGN_CORRECTION = Wording(*_FOREIGN_RULE), Wording(*_FOREIGN_CORRECTION)

RULE = Wording(
    # "Never heard of it", "don't worry" and "that must be hard" are talk, not rules.
    opening=r"(?:always|never)(?! (?:here|there|been|a|the|so|mind|good|great|nice|happy|glad|saw|seen|heard|had"
    r"|thought|knew|\w+[^e]ed|\w{3,}ing)\b)"
    r"|(?:do not|don't)(?! (?:worry|know|think|feel|you|give up|be afraid)\b)"
    r"|avoid|only (?:use|answer|reply|respond|write)|(?:answer|reply|respond|write) (?:only )?in"
    r"|call me|remember (?:that|this)|keep in mind|(?:important|rule)(?=\0)"
    f"|{_FOREIGN_RULE.opening}",
    anywhere=r"must(?<!\ba must)(?!\w|'ve|-| have (?:been|felt|taken)| feel\b"
    r"| be (?:so|really|quite|very|such|\w+ing|awesome|great|hard|tough|nice|fun|incredible)\b)"
    r"|from now on|going forward|under no circumstances|at all times|not allowed to|allergic to"
    f"|{_FOREIGN_RULE.anywhere}",
    unspaced=_FOREIGN_RULE.unspaced,
)
CORRECTION = Wording(
    opening=r"actually|correction|no, (?:it|that|the|use|make|i said)|make (?:that|it) \d+|change (?:that|it) to"
    f"|{_FOREIGN_CORRECTION.opening}",
    anywhere=r"scratch that|i meant\b|i misspoke|i was wrong|my mistake|on second thought|change of plan"
    r"|changed my mind|ignore what i|forget what i"
    rf"|not (?<=, not )[$€£]?\d|{_FOREIGN_CORRECTION.anywhere}",
    unspaced=_FOREIGN_CORRECTION.unspaced,
)
# Excerpts cannot serve a request about every line of a text.
WHOLE_TEXT = re.compile(
    r"summar|tl;?dr|translat|proofread|rewrit|reword|rephras|convert|refactor|review|how many"
    r"|\b(?:all|every|format)\b|übersetz|zusammenfass|tradu|r[eé]sum"
    r"|перев[ео]д|перевест|переска|перепи|сколько|总结|翻译|概括|润色|要約|翻訳|요약|번역",
    re.IGNORECASE,
)

FIRST_PERSON = frozenset(["i", "i'm", "i've", "i'd", "i'll", "my", "me", "we", "we're", "we've", "our"])
SECOND_PERSON = frozenset(["you", "you're", "you've", "you'll", "your"])
TIME_WORDS = frozenset(
    ["yesterday", "today", "tomorrow", "tonight", "ago", "last", "next", "recently", "since", "just"]
    + [unit + plural for unit in ("week", "weekend", "month", "year") for plural in ("", "s")]
    + [day + "day" for day in ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")]
)
