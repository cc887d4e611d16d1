"""Redoes the arithmetic that the prose states."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise

from cortex.check.draft import DraftText, Evidence

_MAX_CHARS = 200
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?", re.ASCII)
_RUN = re.compile(r"(?:[0-9$€£%()+*/×÷−= -]|(?<=\d)[.,](?=\d)|(?<=[\d%)] )x(?= [\d$€£(]))++")
_SYMBOLS = str.maketrans("×x÷−", "**/-", "$€£")
_OPERATIONS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
# Dates and ranges look like differences and quotients.
_NOT_ARITHMETIC = re.compile(r"\d-\d|\d/\d+/\d|^24/7$")
_SHARE = re.compile(
    rf"(?<![\w.,-])(?P<rate>{_NUMBER.pattern})% of [$€£]?(?P<whole>{_NUMBER.pattern}) (?:is|=|equals) "
    rf"[$€£]?(?P<part>(?>{_NUMBER.pattern}))(?=[.,;)]?(?:\n|\Z)|[.,;)] | (?:USD|EUR|GBP)\b)",
    re.ASCII,
)
_PART_OF_MORE = re.compile(r"(?:[^\W\u3040-\u9fff]|[.,:^√#]|\b(?:of|times|plus|minus|by|mod|x)\s+|[\^√·\\]\s*)$")
_CONVERTED = re.compile(
    r"[^\W元円个件人]|[?^!·…]|[.:]\.?[\d.]"
    r"|\s+(?:[kmbxl]|[kmgt]i?b|bn|thousand|[mb]illion|dozen|[mµn]?s|sec\w*|min\w*|h|hours?|o'clock|days?|weeks?"
    r"|years?|[kcm]m|kg|cents?|percent|times|mod\w*|remainder|in (?:base|binary|hex\w*|octal))\b",
    re.IGNORECASE,
)
DISOWNED = re.compile(
    r"\b(?:wrong\w*|incorrect\w*|false|not true|mistake\w*|claim\w*|overflow\w*|modulo|bug|binary|octal|base \d+"
    r"|floating|roughly|approx\w*)\b",
    re.IGNORECASE,
)
# In much of the world, 1.200 is twelve hundred.
_THOUSANDS_POINT = re.compile(r"(?<=[1-9])\.(?=\d{3}(?!\d))|(?<=\d0)\.(?=\d{3}(?!\d))")
_LATEX_OPERATOR = re.compile(r"\\(?:times|cdot|div)\b")


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(str(digits)):
            return Fraction(digits)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
            return _OPERATIONS[type(op)](_value(left), _value(right))
    raise ValueError


def _evaluate(side: str, percent: str) -> Fraction:
    quoted = _NUMBER.sub(lambda number: f"('{number[0].replace(',', '')}')", side)
    return _value(ast.parse(re.sub(r"(\('[\d.]+'\)) ?%", rf"(\1/'{percent}')", quoted), mode="eval").body)


def _trimmed(side: str) -> str:
    """Without the brackets and emphasis that belong to the sentence."""
    side = side.translate(_SYMBOLS).strip().removeprefix("**").removesuffix("**")
    side = re.sub(r"^[-*] +|^\d+\) +| +\([^()]*$| +\([\d%]+\)$| +-$", "", side.strip())
    surplus = side.count("(") - side.count(")")
    if surplus > 0:
        side = side.removeprefix("(")
    elif surplus < 0:
        side = side.removesuffix(")")
    return side.strip()


def _places(number: str) -> int:
    return len(number.partition(".")[2])


def _has_unsaid_base(expression: str) -> bool:
    """In "340 - 20%" the percentage is of something unsaid. In "340 * (1 - 20%)" it is not."""
    without_factors = re.sub(r"\(1 ?[-+] ?[\d.]+%\)", "", expression)
    adds = "+" in without_factors or "-" in without_factors
    return adds and 0 < expression.count("%") < len(_NUMBER.findall(expression))


def _agrees(left: str, stated: str, percent: str) -> bool:
    """Allowing for rounding. `percent` is what a per cent sign divides by."""
    exact, places = _evaluate(left, percent), _places(_NUMBER.findall(stated)[0])
    slack = Fraction(1, 10**places)
    if "%" in stated:
        slack /= int(percent)
    if places:  # What a computer's floats would print.
        slack += abs(exact) / 10**15
    if max(map(_places, _NUMBER.findall(left))) > 2:  # Such an operand was probably rounded itself.
        slack += abs(exact) / 200
    return abs(exact - _evaluate(stated, percent)) < slack


def _correction(left: str, right: str) -> str | None:
    """What the left side comes to, if no reading makes it equal the right."""
    operands, results = _NUMBER.findall(left), _NUMBER.findall(right)
    if len(operands) < 2 or not results or left.startswith(("-", "+")):
        return None
    if _NOT_ARITHMETIC.search(left) or _has_unsaid_base(left):
        return None
    # "2 + 3 = 5 * 2 = 10" carries a result onward, so its first number may be all that is claimed.
    readings = [right, results[0]] if len(results) > 1 else [right]
    if any(_agrees(left, stated, percent) for stated in readings for percent in ("100", "1")):
        return None
    exact = float(_evaluate(left, "100"))
    return f"{exact * 100:.12g}%" if right.endswith("%") else f"{exact:.12g}"


def _wrong_shares(prose: str) -> Iterator[Evidence]:
    for share in _SHARE.finditer(prose):
        if len(share[0]) > _MAX_CHARS or DISOWNED.search(prose, max(share.start() - 80, 0), share.end() + 80):
            continue
        if correct := _correction(f"{share['rate']} * {share['whole']} / 100", share["part"]):
            yield Evidence(*share.span(), f"{share['rate']}% of {share['whole']} is {correct}, not {share['part']}")


def find(draft: DraftText) -> Iterator[Evidence]:
    prose = _LATEX_OPERATOR.sub(lambda word: ("/" if "v" in word[0] else "*").center(len(word[0])), draft.prose)
    yield from _wrong_shares(prose)
    for run in _RUN.finditer(prose):
        if "=" not in run[0] or "==" in run[0] or len(run[0]) > _MAX_CHARS:
            continue
        start, end = run.end() - len(run[0].lstrip()), run.start() + len(run[0].rstrip(" ("))
        before, after = prose[max(start - 80, 0) : start].rpartition("\n")[2], prose[end : end + 80].partition("\n")[0]
        sides = run[0].split("=")
        if DISOWNED.search(before + after):
            continue
        # A side that touches a name, a unit or an unknown operator is only part of what was stated.
        follows_word = bool(before.strip()) and sides[0].lstrip().startswith(("- ", "* "))
        if follows_word or _PART_OF_MORE.search(before):
            sides = sides[1:]
        if _CONVERTED.match(after):
            sides = sides[:-1]
        for left, right in pairwise(map(_trimmed, sides)):
            try:
                regrouped = [_THOUSANDS_POINT.sub("", side) for side in (left, right)]
                correct = _correction(*regrouped) and _correction(left, right)
            except (SyntaxError, ValueError, ZeroDivisionError):
                continue
            if correct:
                yield Evidence(start, end, f"{left} is {correct}, not {right}")
