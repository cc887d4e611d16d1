"""What the English wording of a sentence or a heading says about its place in a program."""

import re
from enum import Enum, auto


class Section(Enum):
    OBJECTIVE = auto()
    CONTEXT = auto()
    CONSTRAINTS = auto()
    DELIVERABLES = auto()
    CHECKS = auto()
    STOP = auto()


def _words(choices: str, opening: bool = False) -> re.Pattern[str]:
    lead = r"^(?:(?:please|then|also|finally|first|now|and|(?:can|could) you),? )*" if opening else r"\b"
    return re.compile(rf"{lead}(?:{choices})\b", re.IGNORECASE)


_ASKS = _words(
    "add|analy[sz]e|build|calculate|choose|compare|compute|convert|create|debug|decide|design|determine|develop|draft"
    "|estimate|evaluate|explain|find|fix|help|implement|investigate|make(?! sure)|migrate|move"
    "|optimi[sz]e|plan|port|prepare"
    "|propose|prove|recommend|refactor|remove|replace|review|rewrite|solve|summari[sz]e|translate|update|write"
    "|(?:i|we) (?:need|want)|your (?:task|job) is",
    opening=True,
)
_DELIVERS = _words(
    "answer|deliver|describe|document|give|include|list|output|produce|provide|report|return|show", opening=True
)
_CHECKS = _words("check|confirm|ensure|make sure|run|test|validate|verify", opening=True)
_PASSES = _words(r"(?:must|should) (?:still |all )?pass")
_LIMITS = _words(
    "must|should|shall|never|only|without|cannot|can't|do not|don't|may not|avoid|keep|at (?:most|least)"
    "|no (?:more|fewer|later|new)"
    r"|within|under \W?\d+|minimum|maximum|limit(?:ed)?|budget|deadline|required?|unless|except|exactly|in sequence"
)
_STOPS = _words(
    "stop (?:when|once|if|after|as soon)|(?:done|finished|complete) (?:when|once)|(?:continue|repeat"
    "|iterate|keep going) until"
)
_LABELS = {
    Section.OBJECTIVE: _words("objective|goal", opening=True),
    Section.CONSTRAINTS: _words("constraints?|requirements?|rules?", opening=True),
    Section.DELIVERABLES: _words("deliverables?|outputs?", opening=True),
    Section.CHECKS: _words("checks?|tests?|verification|acceptance", opening=True),
    Section.STOP: _words("stop|done when|definition of done", opening=True),
}
_EXACT_FORMAT = _words(
    r"nothing else|verbatim|no (?:other|extra|additional) (?:text|words|lines|output)|no (?:explanation"
    r"|commentary|preamble)"
    r"|(?:only|just|valid|raw|strict) (?:json|yaml|xml|csv)|(?:json|yaml|xml|csv) only|json schema"
    r"|exact(?:ly)? (?:th\w+ |following )*format"
    r"|(?:answer|reply|respond|output|return|print)(?: \w+){0,3} (?:exactly|only|json|yaml|xml|csv)"
    r"|(?:one|a single) (?:word|line|number|letter)"
    r"|(?:the following|this) (?:exact )?(?:format|template|schema)"
)
_SLOT_LINE = re.compile(r"^[A-Z][A-Z_\d ]{1,40}: <", re.MULTILINE)
_ASSIGNS = _words("your (?:task|job|goal) is", opening=True)


def section_of_title(title: str) -> Section | None:
    return next((section for section, pattern in _LABELS.items() if pattern.match(title)), None)


def is_only_a_label(title: str) -> bool:
    return any(pattern.fullmatch(title.strip(" :*")) for pattern in _LABELS.values())


def assigns_the_task(sentence: str) -> bool:
    return _ASSIGNS.match(sentence) is not None


def asks(sentence: str) -> bool:
    return _ASKS.match(sentence) is not None or sentence.endswith("?")


def section_of_sentence(sentence: str) -> Section:
    if _STOPS.search(sentence):
        return Section.STOP
    if _CHECKS.match(sentence) or _PASSES.search(sentence):
        return Section.CHECKS
    if _DELIVERS.match(sentence) or asks(sentence):
        return Section.DELIVERABLES
    return Section.CONSTRAINTS if _LIMITS.search(sentence) else Section.CONTEXT


def demands_exact_format(task: str) -> bool:
    return bool(_EXACT_FORMAT.search(task) or _SLOT_LINE.search(task))
