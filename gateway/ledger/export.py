"""Rows for other programs, written as they are read."""

import csv
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import TextIO

from gateway.ledger.rows import COLUMNS, LedgerRow
from gateway.ledger.wording import iso_time
from gateway.wire.jsonio import dumps

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _inert(text: str) -> str:
    """A spreadsheet runs text that opens like a formula, unless an apostrophe stands before it."""
    return f"'{text}" if text.lstrip(' \t\r\n"').startswith(_FORMULA_STARTS) else text


@lru_cache(maxsize=1_024)
def _text_cell(text: str) -> str:
    # Where the list separator is a semicolon, one would open a new cell.
    return ";".join(map(_inert, text.split(";")))


def write_csv(rows: Iterable[LedgerRow], file: TextIO) -> None:
    writer, plain = csv.writer(file, lineterminator="\n"), COLUMNS[2:-1]
    writer.writerow(["id", "time", *plain, "reasons", "warnings"])
    plain_values = attrgetter(*plain)
    for row in rows:
        notes = " | ".join(row.detail.reasons), " | ".join(row.detail.warnings)
        values = row.id, iso_time(row.time), *plain_values(row), *notes
        writer.writerow([_text_cell(value) if isinstance(value, str) else value for value in values])


def write_json(rows: Iterable[LedgerRow], file: TextIO) -> None:
    file.write("[")
    for number, row in enumerate(rows):
        file.write(",\n" if number else "\n")
        file.write(dumps(row).decode())
    file.write("\n]\n")
