"""Rows for other programs, written as they are read."""

import csv
from collections.abc import Iterable
from typing import TextIO

from gateway.ledger.report import iso_time
from gateway.ledger.rows import COLUMNS, LedgerRow
from gateway.wire.jsonio import dumps

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _cell(value: object) -> object:
    """A spreadsheet runs text that opens like a formula, unless an apostrophe stands before it."""
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, one would open a new cell.
    return ";".join("'" * part.lstrip(' \t\r\n"').startswith(_FORMULA_STARTS) + part for part in value.split(";"))


def write_csv(rows: Iterable[LedgerRow], file: TextIO) -> None:
    writer, plain = csv.writer(file, lineterminator="\n"), COLUMNS[2:-1]
    writer.writerow(["id", "time", *plain, "reasons", "warnings"])
    for row in rows:
        notes = " | ".join(row.detail.reasons), " | ".join(row.detail.warnings)
        writer.writerow(map(_cell, (row.id, iso_time(row.time), *[getattr(row, name) for name in plain], *notes)))


def write_json(rows: Iterable[LedgerRow], file: TextIO) -> None:
    file.write("[")
    for number, row in enumerate(rows):
        file.write(("," if number else "") + "\n" + dumps(row).decode())
    file.write("\n]\n")
