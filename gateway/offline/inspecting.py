"""What `gateway inspect` prints: a request, a conversation, or the gateway's own texts in a prompt."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cortex.routing.route import Decision
from cortex.spending.sums import CauseSums
from gateway.errors import GatewayError
from gateway.ledger.breakdown import causes_json, causes_table
from gateway.ledger.explaining import explain, miss_words, packet_words, rounds_words
from gateway.ledger.printing import labelled, printable, table
from gateway.ledger.report import report_of_requests
from gateway.ledger.report_text import summary
from gateway.ledger.rows import LedgerRow, Status, causes_in, select_rows
from gateway.ledger.wording import count, dollars, local_time
from gateway.storage.databases import Databases
from gateway.storage.viewing import ShownPacket, carried_by, folded_by, title_of

_ALL = 2**62
_CAUSES_SHOWN = 10
_REQUESTS_SHOWN = 20


def rows_named(databases: Databases, name: str, caller: str | None) -> list[LedgerRow]:
    """Of a request's id, a conversation's, or the client's own id for one. Oldest first."""
    for column in ("id", "conversation", "session"):
        if name and (rows := select_rows(databases.ledger, _ALL, caller, **{column: name})):
            return rows
    raise GatewayError(
        f"the ledger holds no request or conversation {printable(name)}; see gateway report --by conversation"
    )


def _pointer_lines(packet: ShownPacket) -> list[str]:
    width = max((len(it.tool) for it in packet.pointers), default=0)
    return [f"{it.pointer}  {it.tool:{width}}  {it.target}".rstrip() for it in packet.pointers]


def request_text(databases: Databases, row: LedgerRow) -> str:
    folded = []
    for rounds, packet in zip(row.detail.packets, folded_by(databases.archive, row), strict=True):
        folded += [packet_words(rounds), *[f"  {line}" for line in _pointer_lines(packet)]]
    heading = {"Id": [row.id], "Conversation": [row.conversation] if row.conversation else []}
    return labelled(heading | explain(row) | {"Would fold" if row.mode == "observe" else "Folded": folded})


def _verbatim(text: str) -> str:
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in text.splitlines())


def prompt_text(databases: Databases, row: LedgerRow) -> str:
    if row.mode == "observe":
        return f"{row.id} was only observed: it went as the client sent it."
    shown = carried_by(databases.archive, row)
    if row.detail.carried is None:
        was_recorded = row.detail.cached is not None or row.decision == Decision.PASS
        return f"{row.id} carried no packet." if was_recorded else f"The ledger does not say what {row.id} carried."
    paragraphs = [f"{row.id} carried {count(len(row.detail.carried.packets), 'packet')} in place of old rounds."]
    for packet in shown.packets:
        heading = f"Packet for {rounds_words(packet.first, packet.last)}, about {packet.tokens:,} tokens"
        paragraphs.append(f"== {heading} ==\n{packet.text}")
        if packet.pointers:
            paragraphs.append("\n".join(["Its pointers (gateway recall POINTER prints one):", *_pointer_lines(packet)]))
    if shown.working_set:
        paragraphs.append(f"== Working set ==\n{shown.working_set}")
    if shown.missing:
        paragraphs.append(f"The archive no longer holds {count(shown.missing, 'text')} of this prompt.")
    return _verbatim("\n\n".join(paragraphs))


def prompt_json(databases: Databases, row: LedgerRow) -> dict[str, Any]:
    return {"id": row.id} | asdict(carried_by(databases.archive, row))


def _causes(rows: Sequence[LedgerRow]) -> CauseSums:
    sums = CauseSums()
    for row in rows:
        sums.add_request(causes_in(row), row.usd_per_token)
    return sums


def _note_on(row: LedgerRow) -> str:
    notes = [
        "" if row.status is Status.OK else row.status.replace("_", " "),
        miss_words(row),
        count(row.recalls, "recall") if row.recalls else "",
        "made to fit" if row.made_to_fit else "",
    ]
    return ", ".join(filter(None, notes))


def _requests_table(rows: Sequence[LedgerRow]) -> str:
    dearest = sorted(rows, key=lambda row: (-(row.cost or 0), -sum(it.bill for it in causes_in(row))))
    shown = sorted(dearest[:_REQUESTS_SHOWN], key=lambda row: row.time)
    lines = [
        [row.id, local_time(row.time)[5:], row.decision, _note_on(row), f"{row.input_tokens:,}", dollars(row.cost)]
        for row in shown
    ]
    heading = "Request" if len(shown) == len(rows) else f"The {len(shown)} dearest requests"
    return table([heading, "Time", "Decision", "Note", "Input tokens", "Cost"], lines, left=4)


def _about(databases: Databases, rows: Sequence[LedgerRow]) -> dict[str, list[str]]:
    def distinct(column: str) -> list[str]:
        return list(filter(None, dict.fromkeys(getattr(row, column) for row in rows)))

    owners = dict.fromkeys((row.caller, row.conversation) for row in rows)
    title = next(filter(None, (title_of(databases.archive, *owner) for owner in owners)), "")
    return {
        "conversations": distinct("conversation"),
        "title": [title] if title else [],
        "clients": distinct("client"),
        "sessions": distinct("session"),
        "projects": distinct("project"),
        "models": distinct("requested_model"),
    }


def conversation_text(databases: Databases, rows: Sequence[LedgerRow]) -> str:
    labels = "Conversation", "First words", "Client", "Session", "Project", "Model"
    facts = dict(zip(labels, _about(databases, rows).values(), strict=True))
    facts["Time"] = [f"{local_time(rows[0].time)} to {local_time(rows[-1].time)}"]
    report = report_of_requests(databases.ledger, [row.id for row in rows])
    paragraphs = [labelled(facts), *map(summary, report.sections), causes_table(_causes(rows), _CAUSES_SHOWN)]
    return "\n\n".join(filter(None, [*paragraphs, _requests_table(rows)]))


def conversation_json(databases: Databases, rows: Sequence[LedgerRow]) -> dict[str, Any]:
    about = _about(databases, rows)
    return about | {
        "title": "".join(about["title"]),
        "report": report_of_requests(databases.ledger, [row.id for row in rows]).as_json(),
        "causes": causes_json(_causes(rows)),
        "requests": list(map(asdict, rows)),
    }
