"""Adds up the rows above a total, in a Markdown table or a list of amounts, and the cells beside one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from cortex.check.detectors.figures import NUMBER, figures_in, rounds_to, value_of
from cortex.check.draft import DraftText, Evidence

_TABLE = re.compile(r"^[^\n|]*+\|[^\n]*+\n[ |:]*+-[- |:]*+\n(?:[^\n|]*+\|[^\n]*+(?:\n|\Z))++", re.MULTILINE)
_LIST = re.compile(
    r"^(?:[ \t]*+(?:[-*•]|\d{1,3}[.)]) [^\n]++(?:\n|\Z))++"
    r"(?:\n?\**(?:the |grand )?total\b[^\n]*+)?",
    re.MULTILINE | re.IGNORECASE,
)
_ITEM = re.compile(r"(?P<indent>[ \t]*+)(?:(?:[-*•]|\d{1,3}[.)]) )?(?P<text>[^\n]++)")
_CELL = re.compile(r"(?:\\.|[^|\n])++")
_AMOUNT = re.compile(
    rf"(?P<sign>[-−+(]?)(?P<symbol>[$€£¥]?) ?(?P<inner_sign>-?)(?P<number>{NUMBER})\)? ?(?P<unit>[%€£]|[a-z]{{0,12}})",
    re.IGNORECASE,
)
_BLANKS = ("", "-", "–", "—")
_TOTAL = re.compile(
    r"(?:the |grand )?(?:totals?|sum)"
    r"(?: (?:cost|price|due|amount|budget|expenses|hours|spent))?(?: is| \([^()]*\))?:?",
    re.IGNORECASE,
)
_ANY_TOTAL = re.compile(r"total|\bsum\b", re.IGNORECASE)
_SUBTRACTS = re.compile(r"discount|less\b|credit|refund|coupon|voucher|rebate|paid|deposit|saving", re.IGNORECASE)
_NOT_ADDED = re.compile(r"\b(?:each|per|of which|includ\w+|optional|or)\b|\.\.\.|…|[%×]|\bx ?\d|\d ?x\b", re.IGNORECASE)
_NOT_SUMMED = re.compile(r"\b(?:avg|average|mean|median|rate|ratio|per|unique|distinct|speedup)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Cell:
    label: str
    """Of its row."""
    text: str
    start: int
    end: int

    @cached_property
    def amount(self) -> re.Match[str] | None:
        return _AMOUNT.fullmatch(self.text)

    @cached_property
    def value(self) -> Decimal:
        if not (amount := self.amount):
            return Decimal()
        value = value_of(amount["number"])
        return -value if amount["sign"] in ("-", "−", "(") or amount["inner_sign"] else value


def _bare(text: str) -> str:
    return text.strip(" \t*_")


def _are_amounts(cells: Sequence[_Cell]) -> bool:
    """All of one unit."""
    amounts = [cell.amount for cell in cells if cell.text not in _BLANKS]
    units = {(amount["symbol"] + amount["unit"]).lower().removesuffix("s") for amount in amounts if amount}
    return all(amounts) and len(units - {""}) <= 1


def _sum(cells: Sequence[_Cell]) -> Decimal:
    return sum((cell.value for cell in cells), Decimal())


def _readings(above: Sequence[_Cell]) -> Iterator[Decimal]:
    """Every sum that a total may fairly be, where subtotals or deductions stand above it."""
    subtotals = [at for at, cell in enumerate(above) if _ANY_TOTAL.search(cell.label)]
    parts = [[cell for cell in above if not _ANY_TOTAL.search(cell.label)]]
    if subtotals:
        parts += [list(above[subtotals[-1] :]), list(above[subtotals[-1] + 1 :]), [above[at] for at in subtotals]]
    for cells in parts:
        deductions = [cell for cell in cells if _SUBTRACTS.search(cell.label) and cell.value > 0]
        yield _sum(cells) - 2 * _sum(deductions)
        yield _sum(cells)


def _wrong_total(above: Sequence[_Cell], total: _Cell) -> Evidence | None:
    values = [cell.value for cell in above if cell.amount]
    if len(values) < 2 or not total.amount or not _are_amounts([*above, total]):
        return None
    if min(values) <= total.value <= max(values):  # It may be a mean, a maximum or a count without doubles.
        return None
    is_measured = "." in total.text or total.amount["unit"] in ("%", "k", "K", "M")
    readings = list(_readings(above))
    if any(rounds_to(reading, total.value, len(values) if is_measured else 1) for reading in readings):
        return None
    return Evidence(total.start, total.end, f"the rows above add up to {readings[0]:,f}, not {total.value:,f}")


def _wrong_in_column(cells: Sequence[_Cell]) -> Iterator[Evidence]:
    totals = [at for at, cell in enumerate(cells) if _TOTAL.fullmatch(cell.label)]
    if totals and (wrong := _wrong_total(cells[: totals[-1]], cells[totals[-1]])):
        yield wrong


def _wrong_in_rows(rows: Sequence[Sequence[_Cell]]) -> Iterator[Evidence]:
    """A last column called Total is a sum only if most of the rows show that."""
    numeric = [row[1:] for row in rows if len(row) > 3 and row[-1].amount and _are_amounts(row[1:])]
    wrong = [row for row in numeric if not rounds_to(_sum(row[:-1]), row[-1].value)]
    if len(wrong) * 2 > len(numeric):
        return
    for *cells, total in wrong:
        if "." not in total.text or not rounds_to(_sum(cells), total.value, len(cells)):
            yield Evidence(total.start, total.end, f"the row adds up to {_sum(cells):,f}, not {total.value:,f}")


def _row(line: re.Match[str], prose: str) -> list[_Cell]:
    start = line.end() - len(line[0].lstrip())
    found = list(_CELL.finditer(prose, start, line.start() + len(line[0].rstrip())))
    label = next(filter(None, (_bare(cell[0]) for cell in found)), "")
    return [_Cell(label, _bare(cell[0]), *cell.span()) for cell in found]


def _wrong_in_table(table: re.Match[str], prose: str) -> Iterator[Evidence]:
    header, _, *rows = (_row(line, prose) for line in re.compile(r"[^\n]+").finditer(prose, *table.span()))
    if not header or any(len(row) != len(header) or row[0].text in ("...", "…") for row in rows):
        return
    for column, title in enumerate(header[1:], 1):
        if not _NOT_SUMMED.search(title.text):
            yield from _wrong_in_column([row[column] for row in rows])
    if _TOTAL.fullmatch(header[-1].text):
        yield from _wrong_in_rows(rows)


def _list_cell(item: re.Match[str]) -> _Cell | None:
    """An item that names one price, or has the form "label: number"."""
    text, at = item["text"], item.start("text")
    prices = [figure for figure in figures_in(text) if figure.currency]
    if _NOT_ADDED.search(text) or len(prices) > 1:
        return None
    if prices:
        price = prices[0]
        sign = "-" if text[: price.start].endswith(("-", "−")) else ""
        amount = f"{sign}{price.currency}{price.value:f}"
        label = text[: price.start].replace("*", "").strip() or text
        return _Cell(label, amount, at + price.start, at + price.end)
    label, _, amount = text.replace("*", "").rpartition(":")
    return _Cell(label.strip(), amount.strip(" ."), at, item.end()) if label else None


def _wrong_in_list(lines: re.Match[str], prose: str) -> Iterator[Evidence]:
    items = list(_ITEM.finditer(prose, *lines.span()))
    if not _ANY_TOTAL.search(items[-1][0]) or len({item["indent"] for item in items[:-1]}) > 1:
        return
    cells = [_list_cell(item) for item in items]
    if all(cells):
        yield from _wrong_in_column([cell for cell in cells if cell])


def find(draft: DraftText) -> Iterator[Evidence]:
    for table in _TABLE.finditer(draft.prose):
        yield from _wrong_in_table(table, draft.prose)
    for lines in _LIST.finditer(draft.prose):
        yield from _wrong_in_list(lines, draft.prose)
