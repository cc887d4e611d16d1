"""The archive's row for each holder of texts: a conversation, a capsule, or a link to a reply that the provider holds.

Retention goes by the row's last use, and every statement that moves that time is here.
"""

import time
from collections.abc import Iterable

from archive.sql import Sql, Statement

CAPSULE_PREFIX = "cap_"
LINK_PREFIX = "rs_"

_TOUCH = """
    INSERT INTO conversations (scope, id, last_used) VALUES (?, ?, ?)
    ON CONFLICT (scope, id) DO UPDATE SET last_used = excluded.last_used
    WHERE excluded.last_used > conversations.last_used
"""
_DESCRIBE = "UPDATE conversations SET model = ?, turns = ? WHERE scope = ? AND id = ?"
# A conversation's own last use also tells how cold its cache is, so only capsules are renewed.
_RENEW_CAPSULES = f"""
    UPDATE conversations SET last_used = ?
    WHERE scope = ? AND SUBSTR(id, 1, {len(CAPSULE_PREFIX)}) = '{CAPSULE_PREFIX}'
    AND id IN (SELECT holder FROM holds WHERE pointer = ? AND scope = ?)
"""


def touch(caller: str, holder: str, when: float | None = None) -> Statement:
    """Marks a holder as used, and makes its row if it is new. Commit it with whatever the holder stores."""
    return _TOUCH, [(caller, holder, when or time.time())]


def last_use(sql: Sql, caller: str, holder: str) -> float:
    rows = sql.query("SELECT last_used FROM conversations WHERE scope = ? AND id = ?", (caller, holder))
    return rows[0][0] if rows else 0


def note_renewed(sql: Sql, caller: str, holder: str, when: float, only_head: bool) -> None:
    """The provider's cache was kept alive. That is no use of the conversation."""
    column = "head_renewed" if only_head else "renewed"
    sql.write([(f"UPDATE conversations SET {column} = ? WHERE scope = ? AND id = ?", [(when, caller, holder)])])


def describe(caller: str, holder: str, model: str, turns: int) -> Statement:
    """What `gateway archive list` shows of a stored history. It goes after `touch`."""
    return _DESCRIBE, [(model, turns, caller, holder)]


def renew_capsules(sql: Sql, caller: str, recalled: Iterable[str]) -> None:
    """A recall uses a capsule. That keeps it alive for a conversation that leaves no history here."""
    if rows := [(time.time(), caller, pointer, caller) for pointer in set(recalled)]:
        sql.write([(_RENEW_CAPSULES, rows)])
