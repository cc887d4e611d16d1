"""Holds a draft to the length that its task sets for the whole answer. A limit on one part of it is not applied."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from cortex.check.detectors.figures import NUMBER, value_of
from cortex.check.draft import DraftText, Evidence
from cortex.check.markdown import Markdown
from cortex.text.sentences import is_finished, split_sentences

_MAX_SENTENCE_CHARS = 500
_UNIT = r"(?P<unit>word|char(?:acter)?|sentence|paragraph|bullet(?: point)?|line)s?\b"
_MOST, _LEAST = rf"(?P<most>{NUMBER}|a single)", rf"(?P<least>{NUMBER})"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"\b(?:between )?{_LEAST}(?: and | to | ?[-–] ?){_MOST}[ -]{_UNIT}",
        rf"\b(?:at most|no(?:t)? (?:be |use |write )?(?:more|longer) than|(?:not|n't|never|without) exceed(?:ing)?"
        rf"|(?P<strict>under|below|fewer than|less than)|within|up to|max(?:imum|\.)?(?: length)?(?: of|:)?"
        rf"|limit(?:ed)?(?: [a-z]+){{0,2}}(?: of| to| is|:)|keep(?: [a-z]+){{1,2}} to) {_MOST} {_UNIT}",
        rf"{_MOST}[ -]{_UNIT},? (?:or (?:less|fewer)|max(?:imum)?\b|at most|limit)",
        rf"\b{_UNIT} limit(?: is| of|:) {_MOST}",
        rf"\b(?:at least|no (?:fewer|less) than|min(?:imum)?(?: of|:)?) {_LEAST} {_UNIT}",
        rf"\b(?P<exactly>exactly) {_MOST} {_UNIT}",
        rf"\bin {_MOST} (?=sentence|paragraph|bullet){_UNIT}",
        rf"\b(?P<rough>in|an?|about|around|roughly) {_MOST}[ -]{_UNIT}",
    )
]
_ANSWER = r"(?:answer|reply|response|summary|output|draft|essay|report|text|e-?mail|explanation|post|note|thing)"
_ABOUT_THE_ANSWER = re.compile(
    r"\W*(?:(?:please|and|but|also|you (?:must|should)|(?:can|could) you),? )*"
    r"(?:(?:summari[sz]e|explain|describe|answer|reply|respond|write|draft|compose|tell|give|provide|rewrite"
    r"|plan|prepare|produce|outline|compare|review|recommend|state|translate|say)\b"
    rf"|(?:keep|limit) (?:it|this|(?:the|your) (?:\w+ )?{_ANSWER})\b"
    rf"|(?:it|(?:the|your) (?:\w+ )?{_ANSWER}) (?:must|should|has to|may|can)"
    r"|(?:use|using|stay|do|must(?: be)?|in|with|length|constraints?|an?)?\W*\Z)",
    re.IGNORECASE,
)
_ABOUT_A_PART = re.compile(
    r"\b(?:each|every|per|titles?|head(?:ing|line)s?|subject|names?|functions?|methods?|files?|commits?|code|scripts?"
    r"|tests?|comments?|strings?|passwords?|regex|quer(?:y|ies)|then|followed by|(?:that|which) (?:is|are|has|have))\b"
    r"|[\"“\ufffc]",
    re.IGNORECASE,
)
_ASKS_FOR_MORE = re.compile(r"^\W*(?:then|after that|next|below (?:it|that))\b", re.IGNORECASE)
_GOES_ON = re.compile(r"\W*(?:and|plus) (?:an?|the|list|give|write|add|provide|include)\b", re.IGNORECASE)
_PER_PART = re.compile(r"[\w ]{0,12}\b(?:each|per|apiece|for every)\b", re.IGNORECASE)
_MENTIONS_UNIT = re.compile(_UNIT, re.IGNORECASE)
_MARKER = re.compile(r"^[ \t]*(?:[-*+•]|\d{1,3}[.)]) ", re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)


def _words(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in _MARKER.sub("", text).split())


def _sentences(text: str) -> int:
    unwrapped = re.sub(r"\n(?=[a-z])", " ", _HEADING.sub("", text))
    sentences = split_sentences(unwrapped)
    # What follows "U.S." or "etc." in lower case is the same sentence.
    ends = [at for at, each in enumerate(sentences[:-1]) if is_finished(each) and not sentences[at + 1][0].islower()]
    return len(ends) + 1


_COUNTERS: dict[str, Callable[[str], int]] = {
    "word": _words,
    "character": lambda text: len(text.strip()),
    "sentence": _sentences,
    "paragraph": lambda text: len(re.split(r"\n\s*\n", _HEADING.sub("", text).strip())),
    "bullet": lambda text: len(re.findall(r"^(?:[-*+•]|\d{1,3}[.)]) ", text, re.MULTILINE)),
    "line": lambda text: sum(bool(line.strip()) for line in text.split("\n")),
}


@dataclass(frozen=True, slots=True)
class LengthLimit:
    wording: str
    unit: str
    least: int | None
    most: int | None
    binds_answer: bool


def _limit(found: re.Match[str], sentence: str, asks_for_more: bool) -> LengthLimit:
    groups = found.groupdict()
    least, most = (_count(groups.get(name)) for name in ("least", "most"))
    if groups.get("exactly"):
        least = most
    if most and groups.get("strict"):
        most -= 1
    before, after = sentence[: found.start()], sentence[found.end() :]
    is_partial = asks_for_more or _ABOUT_A_PART.search(before) or _GOES_ON.match(after) or _PER_PART.match(after)
    unit = next(name for name in _COUNTERS if name.startswith(found["unit"].lower()[:4]))
    binds_answer = bool(_ABOUT_THE_ANSWER.match(before)) and not is_partial and not groups.get("rough")
    return LengthLimit(found[0], unit, least, most, binds_answer)


def _count(number: str | None) -> int | None:
    if number is None:
        return None
    return 1 if number.lower() == "a single" else int(value_of(number))


def limits_in(task: str) -> list[LengthLimit]:
    """Every length that a task states, whether or not it is one for the whole answer."""
    unwrapped = re.sub(r"(?<=[\w,])\n(?=[a-z]|\d+ )", " ", Markdown(task).prose.replace("**", ""))
    sentences = [sentence for sentence in split_sentences(unwrapped) if len(sentence) <= _MAX_SENTENCE_CHARS]
    asks_for_more = any(map(_ASKS_FOR_MORE.match, sentences))
    limits = []
    for sentence in filter(_MENTIONS_UNIT.search, sentences):
        read: set[int] = set()
        for found in (found for form in _FORMS for found in form.finditer(sentence)):
            if found.start("unit") not in read:
                read.add(found.start("unit"))
                limits.append(_limit(found, sentence, asks_for_more))
    # Two upper limits in one unit are for two parts.
    upper = {(limit.unit, limit.most) for limit in limits if limit.most and limit.binds_answer}
    bounded = Counter(unit for unit, _ in upper)
    return [replace(limit, binds_answer=False) if bounded[limit.unit] > 1 else limit for limit in limits]


def find(draft: DraftText) -> Iterator[Evidence]:
    if not draft.text.strip():
        return
    outside_code = "".join(piece for piece in draft.pieces() if isinstance(piece, str))
    for limit in limits_in(draft.task):
        if not limit.binds_answer:
            continue
        # Whether code counts is not said, so it counts only in the draft's favour.
        count = _COUNTERS[limit.unit]
        if limit.most is not None and (length := count(outside_code)) > limit.most:
            yield Evidence(0, 0, f'its {limit.unit} count is {length:,}, and the task says "{limit.wording}"')
        elif limit.least is not None and (length := count(draft.text)) < limit.least:
            yield Evidence(0, 0, f'its {limit.unit} count is only {length:,}, and the task says "{limit.wording}"')
