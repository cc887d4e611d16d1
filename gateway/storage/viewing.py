"""Look up in the archive what the ledger only points to: titles, packets, and what each pointer stands for.

Whatever the archive no longer holds, or never held, comes back empty.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from archive.sql import Sql
from archive.store import Archive
from cortex.agents.authors import authors_of
from cortex.agents.textual import is_textual_agent
from cortex.folding.archived import archived_texts, short_target
from cortex.model.conversation import Conversation, Message, Role
from cortex.model.identity import family_of
from cortex.model.plan import Packet, Plan
from cortex.spending.outline import short_hash
from cortex.text.secrets import mask_secrets
from gateway.ledger.rows import FoldedRounds, LedgerRow
from gateway.storage.codec import read_record, read_turn
from gateway.storage.states import plan_key

_TITLE_CHARS = 120
_TURNS = "SELECT body FROM turns WHERE scope = ? AND conversation = ? AND number BETWEEN ? AND ? ORDER BY number"
_PLANS = "SELECT body FROM states WHERE scope = ? AND conversation >= ? AND conversation < ? AND substr(key, 1, 1) = ?"


@dataclass(frozen=True, slots=True)
class LabelledPointer:
    pointer: str
    tool: str = ""
    """Or what else the text is, such as "assistant's text"."""
    target: str = ""


@dataclass(frozen=True, slots=True)
class ShownPacket:
    """Rounds count from 1."""

    first: int
    last: int
    tokens: int
    pointers: Sequence[LabelledPointer]
    text: str | None = None


@dataclass(frozen=True, slots=True)
class ShownPrompt:
    """The gateway's own texts in one request."""

    packets: Sequence[ShownPacket] = ()
    working_set: str = ""
    missing: int = 0
    """How many of those texts the archive no longer holds."""


def _messages(sql: Sql, caller: str, conversation: str, first: int, last: int) -> list[Message]:
    """Turn 0 is the opening, and each later one a round."""
    archive = Archive(sql, caller)
    bodies = sql.query(_TURNS, (caller, conversation, first, last))
    return [message for (body,) in bodies for message in read_turn(body, lambda pointer: archive.get(pointer) or "")]


def title_of(sql: Sql, caller: str, conversation: str) -> str:
    """The first words that the user typed, with secrets masked."""
    opening = [message for message in _messages(sql, caller, conversation, 0, 0) if message.role is Role.USER]
    typed = (authored.typed for message in opening for authored in authors_of(message))
    # A text that opens with a tag is most likely the client's own, so it is the last choice.
    words = min(filter(None, typed), key=lambda text: text.startswith("<"), default="")[: 100 * _TITLE_CHARS]
    return " ".join(mask_secrets(words).split())[:_TITLE_CHARS]


def _labels(messages: Sequence[Message]) -> Iterator[LabelledPointer]:
    conversation = Conversation.of(messages)
    is_textual = not any(round_.exchanges for round_ in conversation.rounds) or is_textual_agent(conversation)
    for round_ in conversation.rounds:
        for archived in archived_texts(round_, is_textual):
            if archived.action is None:
                yield LabelledPointer(archived.pointer, archived.origin)
            else:
                call = archived.action.call
                yield LabelledPointer(archived.pointer, call.name, " ".join(mask_secrets(short_target(call)).split()))


def _shown(sql: Sql, row: LedgerRow, rounds: FoldedRounds, packet: Packet | None) -> ShownPacket:
    messages = _messages(sql, row.caller, row.conversation, rounds.first, rounds.last)
    labels = {label.pointer: label for label in _labels(messages)}
    if packet and packet.pointers and (packet.brief or (labels and packet.pointers[0] not in labels)):
        labels[packet.pointers[0]] = LabelledPointer(packet.pointers[0], "log of these rounds")
    pointers = [labels.get(pointer) or LabelledPointer(pointer) for pointer in rounds.pointers]
    return ShownPacket(rounds.first, rounds.last, rounds.tokens, pointers, packet.text if packet else None)


def _carried(sql: Sql, row: LedgerRow) -> tuple[list[Packet], str]:
    if row.detail.carried is None:
        return [], ""
    family = family_of(row.conversation)
    records = [read_record(body) for (body,) in sql.query(_PLANS, (row.caller, family, family + "z", plan_key(b"")))]
    plans = [record for record in records if isinstance(record, Plan)]
    packets = {short_hash(packet.text): packet for plan in plans for packet in plan.packets}
    working_sets = {short_hash(plan.working_set): plan.working_set for plan in plans if plan.working_set}
    found = [packets[name] for name in row.detail.carried.packets if name in packets]
    return found, working_sets.get(row.detail.carried.working_set, "")


def folded_by(sql: Sql, row: LedgerRow) -> list[ShownPacket]:
    """The packets that this request made, or in observe mode would have made."""
    carried = _carried(sql, row)[0] if row.detail.packets else []
    by_rounds = {(packet.start + 1, packet.end): packet for packet in carried}
    return [_shown(sql, row, rounds, by_rounds.get((rounds.first, rounds.last))) for rounds in row.detail.packets]


def carried_by(sql: Sql, row: LedgerRow) -> ShownPrompt:
    """Every packet that went with this request, and the working set, exactly as the model saw them."""
    if (carried := row.detail.carried) is None:
        return ShownPrompt()
    packets, working_set = _carried(sql, row)
    shown = [_shown(sql, row, FoldedRounds(it.start + 1, it.end, it.tokens, it.pointers), it) for it in packets]
    lost_working_set = bool(carried.working_set and not working_set)
    return ShownPrompt(shown, working_set, missing=len(carried.packets) - len(packets) + lost_working_set)
