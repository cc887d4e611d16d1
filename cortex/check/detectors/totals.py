"""Redoes sums that a sentence states in words: "17 times 23 is 381", or "$20, $30 and $45, so $90 in total"."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from itertools import pairwise

from cortex.check.detectors.arithmetic import DISOWNED
from cortex.check.detectors.figures import NUMBER, Figure, figures_in, rounds_to, value_of
from cortex.check.draft import DraftText, Evidence
from cortex.text.sentences import split_sentences

_MAX_PASSAGE_CHARS = 600
_AMOUNT = rf"[$€£¥]?{NUMBER}"
_OPERATOR = r"\+|plus|minus|times|multiplied by|divided by"
_GIVES = r"(?:is|equals|makes|gives|costs?|comes? to|adds? up to|totals?) \**"
_ENDS_CLAUSE = r"(?: (?:dollars|euros|USD|EUR|GBP))?\**(?:[.,;)](?!\d)|$| in (?:total|all)\b)"
_RESULT = rf"{_GIVES}[$€£¥]?(?P<result>{NUMBER}){_ENDS_CLAUSE}"
_CLAUSE = r"(?:^|[,:] |\b(?:so|then|since|because|that|thus) )"
_EQUATIONS = [
    re.compile(rf"{form} {_RESULT}", re.IGNORECASE)
    for form in (
        rf"{_CLAUSE}(?<!\d, )(?P<terms>{_AMOUNT}(?: (?:{_OPERATOR}) {_AMOUNT}){{1,20}})",
        rf"\b(?:(?:sum|total) of|adding(?: up)?) (?P<terms>{_AMOUNT}(?:, {_AMOUNT}){{0,20}},? and {_AMOUNT})",
        rf"(?:^|\bso )(?P<terms>{NUMBER} [a-z]+ at {_AMOUNT} each)",
    )
]
_TOTAL_BEFORE = re.compile(
    r"\b(?:total(?: [a-z]+){0,3} (?:is|was|of|comes to|will be)|total(?: [a-z]+)?\**:|total(?:s|l?ing)?"
    r"|(?:adds?|adding) up to|(?:comes?|coming|sums?) to|(?:altogether|together|in total|in all),?(?: [a-z']+){0,3}"
    r"|sum(?: of [^.;]{3,120})? is)[ *]+\Z",
    re.IGNORECASE,
)
_TOTAL_AFTER = re.compile(r"\**(?: [a-z]+)? (?:in total|in all(?! \w)|altogether|total(?! \w))\b", re.IGNORECASE)
_MENTIONS_TOTAL = re.compile(r"total|together|in all|up to|(?:comes?|coming) to|sum", re.IGNORECASE)
_JOINS = re.compile(r"[,;]|\. |\b(?:and|plus)\b", re.IGNORECASE)
_LAST_JOIN = re.compile(r"\b(?:and|plus)\b", re.IGNORECASE)
# With any of these, the total need not be the sum of the figures that are named.
_NO_PLAIN_SUM = re.compile(
    r"[%=×~?\ufffc]|\d ?[-–/*x] ?\$?\d|\d:\d|\d[a-z]|\b(?:each|per|apiece|every|times|twice|half|percent|or|about"
    r"|around|nearly|over|than|includ\w+|among|of (?:which|them|these)|others?|rest|more|already|existing|now"
    r"|previous\w*|bring\w*|instead|after|before|up from|[mb]illion|average|not|limit"
    r"|an? (?:day|night|week|month|year|hour))\b",
    re.IGNORECASE,
)
_SUBTRACTS = re.compile(r"\b(?:discount|less|minus|off|credit|refund|coupon|voucher|rebate|difference)", re.IGNORECASE)
_UNIT = re.compile(r" (?!(?:and|plus|in|on|for|from|to|is|total|altogether)\b)([a-z]+?)s?\b", re.IGNORECASE)
_MEASURES = {"second", "minute", "hour", "day", "week", "month", "year", "cent", "feet", "inche", "kg", "g", "km", "m"}
_PLAUSIBLE_RATIO = Decimal("1.5")


def _evaluate(terms: str) -> Decimal | None:
    """None where a reader could not tell the order of operations either."""
    operators = re.findall(_OPERATOR, terms.lower().replace("+", "plus"))
    result, *others = (figure.value for figure in figures_in(terms))
    if not operators:
        return result * others[-1] if terms.lower().endswith("each") else sum(others, result)
    if len(set(operators)) > 1 and not set(operators) <= {"plus", "minus"}:
        return None
    for operator, value in zip(operators, others, strict=False):
        if operator == "plus":
            result += value
        elif operator == "minus":
            result -= value
        elif operator != "divided by":
            result *= value
        elif value:
            result /= value
        else:
            return None
    return result


def _wrong_equations(sentence: str) -> Iterator[Evidence]:
    for found in (found for equation in _EQUATIONS for found in equation.finditer(sentence)):
        exact = _evaluate(found["terms"])
        has_remainder = "remainder" in sentence or "left over" in sentence
        if exact is not None and not has_remainder and not rounds_to(exact, value_of(found["result"])):
            yield Evidence(
                *found.span("result"), f"{found['terms']} comes to {float(exact):.12g}, not {found['result']}"
            )


def _unit(passage: str, figure: Figure) -> str:
    unit = _UNIT.match(passage, figure.end)
    return unit[1].lower() if unit else ""


def _enumerated(passage: str, figures: Sequence[Figure]) -> Sequence[Figure]:
    """The last of the figures that are listed together, as in "A, B and C"."""
    gaps = [passage[first.end : second.start] for first, second in pairwise(figures)]
    first = len(gaps)
    while first and _JOINS.search(gaps[first - 1]):
        first -= 1
    listed = figures[first:]
    has_and = len(listed) > 1 and _LAST_JOIN.search(gaps[-1])
    are_prices = len(listed) > 2 and listed[0].currency
    return listed if has_and or are_prices else []


def _are_alike(passage: str, terms: Sequence[Figure], total: Figure) -> bool:
    """Apples and pears add up to fruit, but tests and files do not add up to tests, nor hours and minutes to either."""
    if total.currency:
        return True
    units, total_unit = {_unit(passage, term) for term in terms} - {""}, _unit(passage, total)
    if total_unit in units or (units | {total_unit}) & _MEASURES:
        return len((units | {total_unit}) - {""}) == 1
    return True


def _other_readings(passage: str, figures: Sequence[Figure], total: Figure) -> Iterator[Decimal]:
    """What else the total may fairly be: the sum of only the later figures, of prices times counts, or a difference."""
    values = [figure.value for figure in figures if figure.currency == total.currency]
    whole = sum(values, Decimal())
    yield from (sum(values[first:], Decimal()) for first in range(len(values)))
    counts = {after.start: count.value for count, after in pairwise(figures) if not count.currency and after.currency}
    yield sum((each.value * counts.get(each.start, 1) for each in figures if each.currency), Decimal())
    yield from (whole * figure.value for figure in figures if figure.currency != total.currency)
    if _SUBTRACTS.search(passage):
        yield from (abs(whole - 2 * value) for value in values)


def _parts_of(total: Figure, figures: Sequence[Figure], passage: str, sentence_at: int) -> list[Figure]:
    """The figures after "the total is X:", or else those before it in its sentence, or else in the ones before."""
    if passage.startswith((":", " ("), total.end):
        return [figure for figure in figures if figure.start > total.start]
    before = [figure for figure in figures if figure.start < total.start]
    own = [figure for figure in before if figure.start >= sentence_at]
    return own if any(figure.currency == total.currency for figure in own) else before


def _wrong_total(passage: str, sentence_at: int, given: Callable[[], set[Decimal]]) -> Evidence | None:
    """`passage` is a sentence, from `sentence_at`, with those before it."""
    figures = list(figures_in(passage))
    claims = [
        figure
        for figure in figures
        if figure.start >= sentence_at
        and (_TOTAL_BEFORE.search(passage, sentence_at, figure.start) or _TOTAL_AFTER.match(passage, figure.end))
    ]
    if not claims:
        return None
    total = claims[-1]
    parts = _parts_of(total, figures, passage, sentence_at)
    terms = _enumerated(passage, [figure for figure in parts if figure.currency == total.currency])
    if not terms or not _are_alike(passage, terms, total):
        return None
    first_sentence_at = passage.rfind(". ", 0, terms[0].start) + 1
    if _NO_PLAIN_SUM.search(passage, first_sentence_at):
        return None
    exact = sum((term.value for term in terms), Decimal())
    # Far from the sum, it is more likely the total of something else.
    if not exact / _PLAUSIBLE_RATIO <= total.value <= exact * _PLAUSIBLE_RATIO:
        return None
    if any(rounds_to(reading, total.value) for reading in _other_readings(passage, parts, total)):
        return None
    if total.value in given():  # It is the source's own figure.
        return None
    listed = " + ".join(f"{term.value:,f}" for term in terms)
    return Evidence(total.start, total.end, f"{listed} is {exact:,f}, not {total.value:,f}")


def _passages(prose: str) -> Iterator[tuple[int, int, str]]:
    """For each sentence: where its passage starts, where the sentence starts in that, and the passage."""
    # Lines that are wrapped inside a sentence are joined, and positions stay as they are.
    unwrapped = re.sub(r"(?<=[\w,])\n(?=[a-z$€£]|\d+[ ,])", " ", prose)
    for line in re.finditer(r"[^\n]+", unwrapped):
        starts, end = deque[int](), line.start()
        for sentence in split_sentences(line[0]):
            starts.append(unwrapped.index(sentence, end))
            end = starts[-1] + len(sentence)
            while starts and end - starts[0] > _MAX_PASSAGE_CHARS:
                starts.popleft()
            if starts:
                yield starts[0], starts[-1] - starts[0], unwrapped[starts[0] : end]


def find(draft: DraftText) -> Iterator[Evidence]:
    given = cache(lambda: {figure.value for figure in figures_in(draft.source)})
    for start, sentence_at, passage in _passages(draft.prose):
        sentence = passage[sentence_at:]
        if DISOWNED.search(sentence):
            continue
        if wrong := next(_wrong_equations(sentence), None):
            yield wrong.moved(start + sentence_at)
        elif _MENTIONS_TOTAL.search(sentence) and (wrong := _wrong_total(passage, sentence_at, given)):
            yield wrong.moved(start)
