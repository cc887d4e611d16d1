"""Columns of plain text for a terminal."""

from collections.abc import Mapping, Sequence


def printable(text: str) -> str:
    """Names come from clients, and must not steer the terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are words, and the rest numbers. No cell is ever cut or wrapped."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        return cell.ljust(widths[column]) if column < left else cell.rjust(widths[column])

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells)


def labelled(facts: Mapping[str, Sequence[str]]) -> str:
    """Each label stands before the first of its lines."""
    rows = [("" if index else label, line) for label, lines in facts.items() for index, line in enumerate(lines)]
    return table(rows[0], rows[1:], left=2)
