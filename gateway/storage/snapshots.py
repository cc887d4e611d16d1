"""The latest history of each conversation, so that a capsule can be made of it. Written off the request path.

Turn 0 is the opening and each later turn a round. Results are stored once, in the archive, under their pointers.
"""

from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_128_digest

from archive.sql import Sql, Statement
from archive.store import Archive
from cortex.model.conversation import Conversation, Message, Part, Role
from cortex.model.identity import branch_of, has_random_id
from gateway.errors import InputError
from gateway.storage.codec import read_turn, write_turn
from gateway.storage.conversations import describe, touch
from gateway.storage.databases import databases_of
from gateway.transcripts import Transcript

_DIGESTS = "SELECT number, digest FROM turns WHERE scope = ? AND conversation = ?"
# Strangers may open alike. Histories that part later than this are taken for one conversation that was rewound.
OPENING_ROUNDS = 4
_OPENING_DIGESTS = f"""
    SELECT t.number, t.digest, c.turns FROM conversations c JOIN turns t ON t.scope = c.scope AND t.conversation = c.id
    WHERE c.scope = ? AND c.id = ? AND t.number BETWEEN 1 AND {OPENING_ROUNDS} AND t.number < c.turns - 1
    ORDER BY t.number
"""
_IS_STORED = "SELECT 1 FROM conversations WHERE scope = ? AND id = ?"
_SAVE = """
    INSERT INTO turns (scope, conversation, number, digest, body) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (scope, conversation, number) DO UPDATE SET digest = excluded.digest, body = excluded.body
"""
_TRIM = "DELETE FROM turns WHERE scope = ? AND conversation = ? AND number >= ?"


@dataclass(frozen=True, slots=True)
class Snapshot:
    caller: str
    id: str
    model: str
    conversation: Conversation
    reply: tuple[Part, ...]
    requested: float | None = None
    """When the request began, from which its cache lives."""

    def replaces(self, earlier: "Snapshot") -> bool:
        """Whether the earlier one need not be written at all."""
        count = len(earlier.conversation.rounds)
        if (self.caller, self.id) != (earlier.caller, earlier.id) or count > len(self.conversation.rounds):
            return False
        return not count or self.conversation.rounds[count - 1].key == earlier.conversation.key


def _may_be_anyones(conversation: Conversation) -> bool:
    return not conversation.rounds or not has_random_id(conversation.rounds[0].said)


def _branch(sql: Sql, caller: str, name: str, conversation: Conversation) -> str | None:
    """The id for a history that parts from the one stored under this name, if it does."""
    rounds = conversation.rounds
    for number, digest, turns in sql.query(_OPENING_DIGESTS, (caller, name)):
        if number <= len(rounds) and rounds[number - 1].key != digest:
            branch = branch_of(name, rounds[number - 1].key.hex())
            # Some clients add a note to their newest message, and take it out again for the next request.
            goes_on = number == turns - 2 and len(rounds) > number
            return None if goes_on and not sql.query(_IS_STORED, (caller, branch)) else branch
    return None


def own_id(sql: Sql, caller: str, name: str, conversation: Conversation) -> str:
    """An id under which this history replaces no stranger's."""
    if conversation.rounds and _may_be_anyones(conversation):
        while branch := _branch(sql, caller, name, conversation):
            name = branch
    return name


def save_snapshot(sql: Sql, snapshot: Snapshot) -> None:
    conversation = snapshot.conversation
    name = own_id(sql, snapshot.caller, snapshot.id, conversation)
    owner = snapshot.caller, name
    reply = Message(Role.ASSISTANT, snapshot.reply)
    turns = [
        (conversation.opening_key, conversation.opening),
        *((round_.key, round_.reply + round_.inputs) for round_ in conversation.rounds),
        (xxh3_128_digest(conversation.key + reply.digest), (reply,)),
    ]
    stored: dict[int, bytes] = dict(sql.query(_DIGESTS, owner))
    if len(conversation.rounds) <= OPENING_ROUNDS and len(turns) < len(stored) and _may_be_anyones(conversation):
        return  # It is the opening of a longer history, which may be someone else's.
    rows, texts = [], []
    for number, (digest, messages) in enumerate(turns):
        if stored.get(number) != digest:
            rows.append((*owner, number, digest, write_turn(messages)))
            texts += [result.text for message in messages for result in message.results]
    statements: list[Statement] = [
        (_SAVE, rows),
        (_TRIM, [(*owner, len(turns))]),
        touch(snapshot.caller, name, snapshot.requested),
        describe(snapshot.caller, name, snapshot.model, len(turns)),
    ]
    Archive(sql, snapshot.caller).put(texts, name, statements)


def stored_transcript(home: Path | None, conversation_id: str | None) -> Transcript:
    """A conversation that went through `intervene` with tools; None means the one used last."""
    sql = databases_of(home).archive
    condition, parameters = ("AND id = ?", (conversation_id,)) if conversation_id else ("", ())
    latest = f"SELECT scope, id, model FROM conversations WHERE turns > 0 {condition} ORDER BY last_used DESC LIMIT 1"
    if not (found := sql.query(latest, parameters)):
        which = conversation_id or "conversation"
        raise InputError(f"the archive holds no {which}; it keeps those that went through intervene mode with tools")
    scope, name, model = found[0]
    archive = Archive(sql, scope)

    def text_at(pointer: str) -> str:
        if (text := archive.get(pointer)) is None:
            raise InputError(f"the result {pointer} is no longer in the archive; use the client's own transcript")
        return text

    bodies = sql.query("SELECT body FROM turns WHERE scope = ? AND conversation = ? ORDER BY number", (scope, name))
    messages = tuple(message for (body,) in bodies for message in read_turn(body, text_at))
    return Transcript(name=name, format="gateway", messages=messages, tools=(), model=model or None)
