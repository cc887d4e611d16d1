"""Conversation state, keyed by the history that it was decided on, so any process finds it without a session.

A record belongs to one conversation, and is read by all of its family.
Each request lists those records, which is what keeps several workers in step; bodies are fetched once.
"""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from cachetools import LRUCache
from xxhash import xxh3_128_digest

from archive.pointer import encode
from archive.sql import Sql, Statement, StorageError
from archive.store import Archive
from cortex.model.conversation import Part
from cortex.model.identity import family_of, is_own, name_of
from cortex.model.plan import Hidden, Origin, Plan, State
from cortex.model.prompt import Prompt
from gateway.logs import log
from gateway.storage.codec import read_record, write_record
from gateway.storage.conversations import LINK_PREFIX, last_use, note_renewed, touch
from gateway.storage.records import Link, Record
from gateway.storage.snapshots import own_id
from gateway.wire.base import Wire

_REMEMBERED_BYTES = 16 << 20
_ECHO_BYTES = 16
_IN_FAMILY = "scope = ? AND conversation BETWEEN ? AND ?"
_LIST = f"""
    SELECT key, digest, 0, 0, 0 FROM states WHERE {_IN_FAMILY}
    UNION ALL SELECT NULL, NULL, last_used, renewed, head_renewed FROM conversations WHERE scope = ? AND id IN (?, ?)
"""
_BODY = f"SELECT body FROM states WHERE {_IN_FAMILY} AND key = ?"
_TAKE_OVER = f"DELETE FROM states WHERE {_IN_FAMILY} AND key = ?"
_SAVE = """
    INSERT INTO states (scope, conversation, key, digest, body) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (scope, conversation, key) DO UPDATE SET digest = excluded.digest, body = excluded.body
"""
LINK_KEY = b"link"


@dataclass(frozen=True, slots=True)
class _Kept:
    record: Record
    digest: bytes
    packed_bytes: int


@dataclass(frozen=True, slots=True)
class Use:
    """When a conversation's last request began, and when its cache was last renewed. 0 where that is not known."""

    requested: float = 0
    renewed: float = 0
    head_renewed: float = 0

    def or_later(self, other: "Use") -> "Use":
        return Use(
            max(self.requested, other.requested),
            max(self.renewed, other.renewed),
            max(self.head_renewed, other.head_renewed),
        )


def _weight(kept: Mapping[bytes, _Kept]) -> int:
    """Roughly the memory that a family's records take. The cache would refuse one that outweighs all of it."""
    return min(_REMEMBERED_BYTES, 200 + 4 * sum(held.packed_bytes for held in kept.values()))


def plan_key(history_key: bytes) -> bytes:
    return b"p" + history_key


def hidden_key(wire: Wire, echo: bytes, origin: Origin) -> bytes:
    """The origin keeps apart the records of strangers who got the same reply."""
    return wire.name.encode() + echo + origin.request.encode()


def _family_range(caller: str, conversation: str) -> tuple[str, str, str]:
    """Every id in a family is the family's own, followed by nothing or by hexadecimal digits."""
    family = family_of(conversation)
    return caller, family, family + "z"


def link_holder(reply_id: str) -> str:
    return LINK_PREFIX + xxh3_128_digest(encode(reply_id)).hex()


def _own_hidden(prompt: Prompt, wire: Wire, records: Mapping[bytes, Record]) -> dict[int, Hidden]:
    format_name = wire.name.encode()
    by_echo: dict[bytes, list[Hidden]] = {}
    for key in sorted(records, key=lambda key: (-len(key), key)):  # Those with an origin come first.
        if isinstance(record := records[key], Hidden) and key.startswith(format_name):
            by_echo.setdefault(key.removeprefix(format_name)[:_ECHO_BYTES], []).append(record)
    own: dict[int, Hidden] = {}
    for round_ in prompt.conversation.rounds if by_echo else ():
        for hidden in by_echo.get(round_.echo, ()):
            if hidden.matches(round_) and is_own(hidden, prompt, round_):
                own.setdefault(round_.number, hidden)
    return own


def state_of(prompt: Prompt, wire: Wire, records: Mapping[bytes, Record], use: Use, now: float) -> State:
    """Those of a family's records that hold for this request."""
    idle_s = now - use.requested if use.requested else 0
    unrenewed_s = now - use.renewed if use.renewed > use.requested else None
    head_unrenewed_s = now - use.head_renewed if use.head_renewed > use.requested else None
    if not records:
        return State(idle_s=idle_s, unrenewed_s=unrenewed_s, head_unrenewed_s=head_unrenewed_s)
    conversation = prompt.conversation
    plans = {key[1:]: record for key, record in records.items() if isinstance(record, Plan)}
    decided = [round_ for round_ in conversation.rounds if round_.anchor in plans or round_.key in plans]
    keys = [conversation.opening_key, *[key for round_ in decided for key in (round_.anchor, round_.key)]]
    plan = Plan.of([plans[key] for key in dict.fromkeys(keys) if key in plans])
    decided_before = conversation.anchor in plans or conversation.key in plans
    return State(plan, _own_hidden(prompt, wire, records), idle_s, unrenewed_s, head_unrenewed_s, decided_before)


class States:
    """With no database it keeps state in memory alone, which is how observe mode and replay store no content."""

    def __init__(self, sql: Sql | None) -> None:
        self.sql = sql
        self._kept: LRUCache[tuple[str, str], dict[bytes, _Kept]] = LRUCache(_REMEMBERED_BYTES, getsizeof=_weight)
        self._uses: LRUCache[tuple[str, str], Use] = LRUCache(10_000)
        self._lock = threading.Lock()

    def id_of(self, caller: str, prompt: Prompt, reply: Sequence[Part] = ()) -> str:
        name = name_of(prompt, reply)
        try:
            return own_id(self.sql, caller, name, prompt.conversation) if self.sql else name
        except StorageError:
            return name

    def load(
        self, caller: str, conversation: str, now: float, counts_as_use: bool = True
    ) -> tuple[dict[bytes, Record], Use]:
        """A conversation's records and its use before now. While the database fails, the last that were read stand."""
        with self._lock:
            kept = self._kept.get((caller, family_of(conversation)), {})
            use = self._uses.get((caller, conversation), Use())
            if counts_as_use:
                self._uses[caller, conversation] = Use(requested=now)
        try:
            if self.sql:
                kept, stored_use = self._refresh(self.sql, caller, conversation, kept)
                use = use.or_later(stored_use)
        except StorageError as error:
            log.warning("state_unreadable", conversation=conversation, cause=str(error))
        return {key: held.record for key, held in kept.items()}, use

    def _refresh(
        self, sql: Sql, caller: str, conversation: str, kept: dict[bytes, _Kept]
    ) -> tuple[dict[bytes, _Kept], Use]:
        family = _family_range(caller, conversation)
        rows = sql.query(_LIST, (*family, caller, conversation, family_of(conversation)))
        digests = {key: digest for key, digest, *_ in rows if key is not None}
        if digests != {key: held.digest for key, held in kept.items()}:
            kept = {key: held for key, held in kept.items() if digests.get(key) == held.digest}
            for key in digests.keys() - kept.keys():
                for (body,) in sql.query(_BODY, (*family, key)):
                    kept[key] = _Kept(read_record(body), digests[key], len(body))
            with self._lock:
                self._kept[caller, family_of(conversation)] = kept
        uses = [Use(*times) for key, _, *times in rows if key is None]
        return kept, reduce(Use.or_later, uses, Use())

    def save(
        self, caller: str, conversation: str, wire: Wire, records: Mapping[bytes, Record], texts: Sequence[str] = ()
    ) -> None:
        """Commit records with the texts that they point to. A plan adds to the one that is already at its key."""
        with self._lock:
            kept = dict(self._kept.get((caller, family_of(conversation)), {}))
        rows = []
        for key, record in records.items():
            if isinstance(record, Plan) and key in kept and isinstance(earlier := kept[key].record, Plan):
                record = earlier.then(record)
            body = write_record(record, wire)
            kept[key] = _Kept(record, xxh3_128_digest(body), len(body))
            rows.append((caller, conversation, key, kept[key].digest, body))
        if self.sql:
            statements: list[Statement] = [
                (_TAKE_OVER, [(*_family_range(caller, conversation), key) for key in records]),
                (_SAVE, rows),
                touch(caller, conversation),
            ]
            Archive(self.sql, caller).put(texts, conversation, statements)
        with self._lock:
            self._kept[caller, family_of(conversation)] = kept

    def last_use(self, caller: str, conversation: str) -> float:
        with self._lock:
            here = self._uses.get((caller, conversation), Use()).requested
        return max(here, last_use(self.sql, caller, conversation)) if self.sql else here

    def note_renewed(self, caller: str, conversation: str, when: float, only_head: bool) -> None:
        renewal = Use(head_renewed=when) if only_head else Use(renewed=when)
        with self._lock:
            self._uses[caller, conversation] = self._uses.get((caller, conversation), Use()).or_later(renewal)
        if self.sql:
            note_renewed(self.sql, caller, conversation, when, only_head)

    def link(self, caller: str, reply_id: str) -> Link | None:
        record = self.load(caller, link_holder(reply_id), time.time())[0].get(LINK_KEY)
        return record if isinstance(record, Link) else None
