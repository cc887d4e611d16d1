"""Conversations' first words. They are content, so they come from the archive and only for their own caller."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial

from archive.sql import Sql, StorageError, placeholders
from gateway.storage.viewing import title_of

SEARCHED_TITLES = 1_000
_STORED = "SELECT id FROM conversations WHERE scope = ? AND turns > 0"
_SHOWN_CHARS = 100
_ID_CHARS = 11


def shown_title(conversation: str, titles: Mapping[str, str]) -> str:
    if not (title := titles.get(conversation)):
        return f"Untitled {conversation[:_ID_CHARS]}"
    return title if len(title) <= _SHOWN_CHARS else title[:_SHOWN_CHARS].rstrip() + "…"


class Titles:
    """A title never changes, so it is read once. Whether its conversation is still stored is asked each time."""

    def __init__(self, archive: Sql) -> None:
        self._archive = archive
        self._title_of = lru_cache(maxsize=20 * SEARCHED_TITLES)(partial(title_of, archive))

    def _where(self, caller: str, rest: str, values: Sequence[object]) -> dict[str, str]:
        try:
            stored = self._archive.query(f"{_STORED} {rest}", [caller, *values])
            return {name: self._title_of(caller, name) for (name,) in stored}
        except StorageError:  # The ledger's figures are worth showing without them.
            return {}

    def of(self, caller: str, conversations: Iterable[str]) -> dict[str, str]:
        """By id. One that has no title is missing or empty."""
        names = list(set(conversations))
        return self._where(caller, f"AND id IN ({placeholders(names)})", names) if names else {}

    def holding(self, caller: str, words: Sequence[str]) -> dict[str, list[str]]:
        """For each word, those of the latest conversations whose title has it."""
        titles = self._where(caller, "ORDER BY last_used DESC LIMIT ?", [SEARCHED_TITLES]) if words else {}
        return {word: [it for it, title in titles.items() if word.casefold() in title.casefold()] for word in words}
