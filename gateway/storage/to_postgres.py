"""Copy a home's SQLite files into PostgreSQL. The files stay as they are, and a second run adds only what is new.

What is pointed to is copied before what points to it, so the target is whole wherever the copy stops.
"""

from collections.abc import Iterator, Sequence

from archive.sql import BadValue, Row, Sql, placeholders
from gateway.errors import InputError
from gateway.ledger.rows import COLUMNS, read_row, write_rows
from gateway.storage.databases import Databases, exists

_PAGE = 200
_LEDGER_PAGE = 2_000
_USES = "SELECT scope, id, last_used FROM conversations"
# The rows have been added up as they were written. What is still larger at the source counts rows that it has pruned.
_COUNTS_MORE = "excluded.requests + excluded.relayed > {0}.requests + {0}.relayed"


def _pages(source: Sql, table: str, columns: Sequence[str], size: int = _PAGE) -> Iterator[list[Row]]:
    query = f"SELECT rowid, {', '.join(columns)} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {size}"
    after = 0
    while page := source.query(query, (after,)):
        yield [row[1:] for row in page]
        after = page[-1][0]


def _copy(
    source: Sql, target: Sql, table: str, *, replace_if: str = "FALSE", spared: frozenset[Row] = frozenset()
) -> int:
    """Adds the rows that the target lacks, and replaces those for which the SQL condition holds.

    Rows that begin with the scope and id of a `spared` conversation replace nothing.
    """
    described = source.query("SELECT name, pk FROM pragma_table_info(?)", (table,))
    columns = [name for name, _ in described]
    key = [name for name, in_key in described if in_key]
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns)
    insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders(columns)})"
    add = f"{insert} ON CONFLICT DO NOTHING"
    add_or_replace = f"{insert} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates} WHERE {replace_if}"
    copied = 0
    for page in _pages(source, table, columns):
        replacing = [row for row in page if row[:2] not in spared]
        only_adding = [row for row in page if row[:2] in spared]
        target.write([(add_or_replace, replacing), (add, only_adding)])
        copied += len(page)
    return copied


def _copy_keys(source: Sql, target: Sql) -> int:
    """A key that either side has revoked stays revoked."""
    _copy(source, target, "key_spending", replace_if="excluded.usd > key_spending.usd")
    try:
        return _copy(
            source, target, "access_keys", replace_if="access_keys.revoked IS NULL AND excluded.revoked IS NOT NULL"
        )
    except BadValue:
        raise InputError("the home and the database have different keys of one name; revoke one of them") from None


def _used_later_in(target: Sql, source: Sql) -> frozenset[Row]:
    """The conversations that went on in the target after an earlier move."""
    last_use = {(scope, name): used for scope, name, used in source.query(_USES)}
    return frozenset(
        (scope, name) for scope, name, used in target.query(_USES) if used > last_use.get((scope, name), used)
    )


def _copy_archive(source: Sql, target: Sql) -> dict[str, int]:
    spared = _used_later_in(target, source)
    conversations = _copy(source, target, "conversations", replace_if="TRUE", spared=spared)
    _copy(source, target, "holds")
    texts = _copy(source, target, "texts")
    for table in ("states", "turns"):
        _copy(source, target, table, replace_if=f"{table}.digest <> excluded.digest", spared=spared)
    return {"conversations": conversations, "texts": texts}


def _copy_ledger(source: Sql, target: Sql) -> int:
    copied = 0
    for page in _pages(source, "requests", COLUMNS, _LEDGER_PAGE):
        write_rows(target, list(map(read_row, page)))
        copied += len(page)
    for table in ("period_totals", "conversation_totals", "sender_totals"):
        _copy(source, target, table, replace_if=_COUNTS_MORE.format(table))
    _copy(source, target, "cause_totals", replace_if="excluded.requests > cause_totals.requests")
    _copy(source, target, "request_counts", replace_if="excluded.requests > request_counts.requests")
    return copied


def move(source: Databases, target: Databases) -> dict[str, int]:
    """How many of each thing the home holds, all of which the target now holds too."""
    if not any(map(exists, (source.keys, source.archive, source.ledger))):
        raise InputError("this home has no SQLite files to move; check --home")
    counts = {"keys": 0, "conversations": 0, "texts": 0, "requests": 0}
    if exists(source.keys):
        counts["keys"] = _copy_keys(source.keys, target.keys)
    if exists(source.archive):
        counts |= _copy_archive(source.archive, target.archive)
    if exists(source.ledger):
        counts["requests"] = _copy_ledger(source.ledger, target.ledger)
    return counts
