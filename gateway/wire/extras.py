"""Fields of a reply that the gateway does not know, and what becomes of them when it changes or joins replies."""

from collections.abc import Collection, Container, Iterable, Sequence
from typing import Any

from gateway.wire.jsonio import Json, dumps

VERDICTS_FIELD = "safeguard_results"
"""Anthropic's judgement of each call, by id. Claude Code's auto mode runs a call on the strength of it."""


def without(fields: Json, keys: Container[str]) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def changed_ids(before: Sequence[Json], after: Sequence[Json]) -> set[str]:
    """The ids of the calls that were changed, withheld or added, given a reply's calls as its format writes them."""
    old, new = ({dumps(call): call for call in calls} for calls in (before, after))
    changed = [call for written, call in (old | new).items() if written not in old or written not in new]
    ids = [call.get(key) for call in changed for key in ("id", "call_id")]
    return {name for name in ids if name and isinstance(name, str)}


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


def event_without_verdicts(event: Json, call_ids: Collection[str]) -> Json | None:
    """An unknown event less what it says about these calls: None if it is about one, itself if it says nothing."""
    if is_about(event, call_ids):
        return None
    kept = without_verdicts(event, call_ids)
    return event if kept == event else kept
