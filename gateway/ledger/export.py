"""Rows for other programs, written as they are read."""

import csv
from collections.abc import Iterable
from typing import TextIO

from gateway.ledger.rows import COLUMNS, LedgerRow
from gateway.ledger.wording import iso_time
from gateway.wire.jsonio import dumps

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _inert(text: str) -> str:
    """A spreadsheet runs text that opens like a formula, unless an apostrophe stands before it."""
    return f"'{text}" if text.lstrip(' \t\r\n"').startswith(_FORMULA_STARTS) else text


def _cell(value: object) -> object:
    # Where the list separator is a semicolon, one would open a new cell.
    return ";".join(map(_inert, value.split(";"))) if isinstance(value, str) else value


def write_csv(rows: Iterable[LedgerRow], file: TextIO) -> None:
    writer, plain = csv.writer(file, lineterminator="\n"), COLUMNS[2:-1]
    writer.writerow(["id", "time", *plain, "reasons", "warnings"])
    for row in rows:
        notes = " | ".join(row.detail.reasons), " | ".join(row.detail.warnings)
        writer.writerow(map(_cell, (row.id, iso_time(row.time), *[getattr(row, name) for name in plain], *notes)))


def write_json(rows: Iterable[LedgerRow], file: TextIO) -> None:
    file.write("[")
    for number, row in enumerate(rows):
        file.write(",\n" if number else "\n")
        file.write(dumps(row).decode())
    file.write("\n]\n")
