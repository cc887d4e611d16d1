"""Fields of a reply that the gateway does not know, and what becomes of them when it changes or joins replies."""

from collections.abc import Collection, Container, Iterable, Sequence
from itertools import zip_longest
from typing import Any

from cortex.model.conversation import Call
from gateway.wire.jsonio import Json, dumps

VERDICTS_FIELD = "safeguard_results"
"""Anthropic's judgement of each call, by id. Claude Code's auto mode runs a call on the strength of it."""


def without(fields: Json, keys: Container[str]) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def changed_ids(before: Sequence[Call], after: Sequence[Call | None]) -> set[str]:
    """The ids of calls that an amendment changes, withholds or adds."""
    ids: set[str] = set()
    for old, new in zip_longest(before, after):
        if old != new:
            ids.update(call.id for call in (old, new) if call and call.id)
    return ids


def is_about(value: Any, call_ids: Container[str]) -> bool:
    """Whether this is one of the ids, or an object that has one as a value."""
    names: Iterable[Any] = value.values() if isinstance(value, dict) else (value,)
    return any(isinstance(name, str) and name in call_ids for name in names)


def without_verdicts(fields: Json, call_ids: Collection[str], known: Container[str] = ()) -> Json:
    """`fields` less all that they say about these calls, at any depth. `known` fields stay as they are.

    What the upstream said about a call is untrue of one that the gateway has changed. Any unknown field may hold such
    a verdict, so it is found by the id that it stands under or beside.
    """
    if not call_ids:
        return fields
    kept = {}
    for key, value in fields.items():
        if key in known:
            kept[key] = value
        elif key not in call_ids and not is_about(value, call_ids):
            kept[key] = _inner_without_verdicts(value, call_ids)
    return kept


def _inner_without_verdicts(value: Any, call_ids: Collection[str]) -> Any:
    if isinstance(value, dict):
        return without_verdicts(value, call_ids)
    if isinstance(value, list):
        return [_inner_without_verdicts(entry, call_ids) for entry in value if not is_about(entry, call_ids)]
    return value


def joined_fields(earlier: Json, later: Json, only_later: Container[str] = ()) -> Json:
    """The fields of two rounds as those of one. Objects and lists hold what both held; otherwise the later wins."""
    joined = dict(later)
    for key, before in without(earlier, only_later).items():
        after = later.get(key)
        if after is None:
            joined[key] = before
        elif key == VERDICTS_FIELD:
            # Clients expect one entry for each safeguard, and every call that they get is of the last round.
            continue
        elif isinstance(before, dict) and isinstance(after, dict):
            joined[key] = joined_fields(before, after)
        elif isinstance(before, list) and isinstance(after, list):
            repeated = set(map(dumps, after))
            joined[key] = [entry for entry in before if dumps(entry) not in repeated] + after
    return joined
