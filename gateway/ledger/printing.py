"""Reports and rows as plain text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TextIO

from gateway.ledger.report import Report, Section, iso_time
from gateway.ledger.rows import LedgerRow
from gateway.ledger.totals import Totals
from gateway.ledger.wording import (
    caveats,
    count,
    dollars,
    explain,
    local_time,
    packet_words,
    percent,
    repair_cost,
    saving,
)


def printable(text: str) -> str:
    """Names come from clients, and must not steer the terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are words, and the rest numbers. No cell is ever cut or wrapped."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust] * left + [str.rjust] * (len(header) - left)
    lines = ("  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def labelled(facts: Mapping[str, Sequence[str]]) -> str:
    rows = [("" if index else label, line) for label, lines in facts.items() for index, line in enumerate(lines)]
    return table(rows[0], rows[1:], left=2)


def _savings(title: str, mode: str, groups: Mapping[str, Totals]) -> str:
    saved = "Would save" if mode == "observe" else "Saved"
    rows = [
        [
            name or "(unknown)",
            f"{it.requests:,}",
            percent(it.cache_hit_rate),
            dollars(it.usd_spent if it.priced else None),
            percent(it.bill_saved),
            f"{it.tokens_saved:,}",
            dollars(it.usd_saved),
        ]
        for name, it in groups.items()
    ]
    return table([title, "Requests", "Cache hits", "Spent", saved, "in tokens", "in dollars"], rows)


def _checks(models: Mapping[str, Totals]) -> str:
    rows = [
        [name, f"{it.verified:,}", f"{it.defects:,}", f"{it.repairs:,}", f"{it.failed:,}", repair_cost(it)]
        for name, it in models.items()
        if it.verified or it.defects or it.failed
    ]
    return table(["Checks by model", "Verified", "Defects", "Repairs", "Failed", "Repair cost"], rows) if rows else ""


def _paragraphs(section: Section) -> Iterator[str]:
    totals, observed = section.totals, section.mode == "observe"
    events = [
        count(totals.folds, "fold") + " planned" * observed,
        *[count(totals.recalls, "recall"), count(totals.fallbacks, "fallback")] * (not observed),
        count(totals.errors, "error"),
        f"{totals.mean_added_ms:,.1f} ms added on average",
    ]
    heading = f"{section.mode.title()} mode, {count(totals.requests, 'request')}" + " (nothing was changed)" * observed
    yield "\n".join([heading, saving(section.mode, totals), ", ".join(events) + ".", *caveats(totals)])
    yield _savings("Day (UTC)", section.mode, {iso_time(start)[:10]: it for start, it in section.periods.items()})
    yield _savings("Model", section.mode, section.models)
    yield _checks(section.models)


def print_report(report: Report, file: TextIO | None = None) -> None:
    paragraphs = [f"Since {local_time(report.since)}"] if report.since is not None else []
    paragraphs += [text for section in report.sections for text in _paragraphs(section)] or ["No requests to a model."]
    if report.relayed:
        paragraphs.append(f"Not counted: {count(report.relayed, 'request')} only relayed, or refused unread.")
    print("\n\n".join(filter(None, paragraphs)), file=file)


def summary_line(report: Report) -> str:
    """The whole report in one line."""
    parts = [f"{count(it.totals.requests, 'request')}. {saving(it.mode, it.totals)}" for it in report.sections]
    return " ".join(parts) or "No requests to a model."


def row_text(row: LedgerRow) -> str:
    packets = [f"{packet_words(packet)}: {' '.join(packet.pointers)}" for packet in row.detail.packets]
    heading = {"Id": [row.id], "Conversation": [row.conversation] * bool(row.conversation)}
    return labelled(heading | explain(row) | {"Would fold" if row.mode == "observe" else "Folded": packets})
