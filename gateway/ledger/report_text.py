"""A report as plain text."""

from collections.abc import Iterator, Mapping
from typing import TextIO

from gateway.ledger.printing import table
from gateway.ledger.report import Report, Section
from gateway.ledger.totals import Totals
from gateway.ledger.wording import (
    caveats,
    count,
    dollars,
    iso_time,
    local_time,
    percent,
    renewal_cost,
    repair_cost,
    saving,
)

NO_REQUESTS = "No requests to a model."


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


def _events(section: Section) -> str:
    totals = section.totals
    if section.mode == "observe":
        events = [f"{count(totals.folds, 'fold')} planned"]
    else:
        events = [count(totals.folds, "fold"), count(totals.recalls, "recall"), count(totals.fallbacks, "fallback")]
    events.append(count(totals.errors, "error"))
    if totals.mean_added_ms is not None:
        events.append(f"{totals.mean_added_ms:,.1f} ms added on average")
    return ", ".join(events) + "."


def _saving_or_loss(mode: str, totals: Totals) -> str:
    if round(totals.bill_saved, 3) >= 0:
        return saving(mode, totals)
    added = "Would have added" if mode == "observe" else "Added"
    money = f": {dollars(-totals.usd_saved)}" if totals.usd_saved and totals.weighed_in_dollars else ""
    shares = f"{percent(-totals.bill_saved)} to the input bill ({percent(-totals.whole_bill_saved)} with output)"
    return f"{added} an estimated {shares}{money}."


def summary(section: Section) -> str:
    totals, is_observed = section.totals, section.mode == "observe"
    heading = f"{section.mode.title()} mode, {count(totals.requests, 'request')}"
    if totals.priced:
        heading += f", {dollars(totals.usd_spent)} spent"
    lines = [f"{heading} (nothing was changed)" if is_observed else heading, _saving_or_loss(section.mode, totals)]
    if totals.renewals:
        cost = "would have cost" if is_observed else "cost"
        lines.append(f"That is after {count(totals.renewals, 'cache renewal')}, which {cost} {renewal_cost(totals)}.")
    return "\n".join([*lines, _events(section), *caveats(totals)])


def _paragraphs(section: Section) -> Iterator[str]:
    yield summary(section)
    yield _savings("Day (UTC)", section.mode, {iso_time(start)[:10]: it for start, it in section.periods.items()})
    yield _savings("Model", section.mode, section.models)
    yield _checks(section.models)


def report_paragraphs(report: Report, with_tables: bool = True) -> list[str]:
    paragraphs = [f"Since {local_time(report.since)}"] if report.since is not None else []
    for section in report.sections:
        paragraphs += _paragraphs(section) if with_tables else [summary(section)]
    if not report.sections:
        paragraphs.append(NO_REQUESTS)
    if report.relayed:
        paragraphs.append(f"Not counted: {count(report.relayed, 'request')} only relayed, or refused unread.")
    return list(filter(None, paragraphs))


def print_report(report: Report, file: TextIO | None = None) -> None:
    print("\n\n".join(report_paragraphs(report)), file=file)


def summary_line(report: Report) -> str:
    """The whole report in one line."""
    parts = [f"{count(it.totals.requests, 'request')}. {saving(it.mode, it.totals)}" for it in report.sections]
    return " ".join(parts) or NO_REQUESTS
