"""Answer recalls from the archive, and from the client's history where the archive has lost a text."""

from collections.abc import Mapping, Sequence

from archive.pointer import pointers_in
from archive.sql import StorageError
from archive.store import Archive
from cortex.recall.answers import FAILED, answer
from cortex.recall.folded import FoldedTexts
from cortex.recall.request import RecallRequest
from gateway.proxy.visit import Visit
from gateway.storage.conversations import renew_capsules

_INHERITED_DEPTH, _MOST_INHERITED = 3, 5_000


class Recaller:
    def __init__(self, visit: Visit, shelf: FoldedTexts, holder: str) -> None:
        self._visit, self._shelf, self._holder = visit, shelf, holder
        self._archive = Archive(visit.services.databases.archive, visit.row.caller)
        self._borrowed: list[str] = []
        """Pointers that were read, and that this conversation did not fold itself."""

    def answers(self, wishes: Sequence[RecallRequest], page_tokens: int) -> list[str]:
        try:
            answers = [answer(wish, self._fetch, self._all_texts, self._was_issued, page_tokens) for wish in wishes]
        except Exception as error:
            self._visit.warn("a recall failed", error)
            return [FAILED] * len(wishes)
        try:
            renew_capsules(self._visit.services.databases.archive, self._visit.row.caller, self._borrowed)
        except StorageError as error:
            self._visit.warn(f"a capsule's retention could not be renewed: {error}")
        return answers

    def _stored(self, pointer: str) -> str | None:
        try:
            return self._archive.get(pointer) if pointer.isascii() and pointer.isprintable() else None
        except StorageError as error:
            self._visit.warn(f"a recall could not use the archive: {error}")
            return None

    def _fetch(self, pointer: str) -> str | None:
        text = self._stored(pointer)
        if text is not None and pointer not in self._shelf:
            self._borrowed.append(pointer)
        if text is None and (text := self._shelf.text_of(pointer)) is not None:
            try:
                self._archive.put([text], self._holder)
                self._visit.warn(f"{pointer} was restored from the client's history")
            except StorageError as error:
                self._visit.warn(f"{pointer} could not be stored again: {error}")
        self._visit.row.detail.recalled.append("unknown id" if text is None else pointer)
        return text

    def _all_texts(self) -> Mapping[str, str]:
        self._visit.row.detail.recalled.append("query")
        # A capsule points to an index, which points to the rest.
        pointers: Sequence[str] = self._shelf.inherited()
        inherited: dict[str, str] = {}
        for _ in range(_INHERITED_DEPTH):
            fresh = [pointer for pointer in dict.fromkeys(pointers) if pointer not in inherited][-_MOST_INHERITED:]
            found = {pointer: text for pointer in fresh if (text := self._stored(pointer))}
            pointers = [pointer for text in found.values() for pointer in pointers_in(text)]
            inherited |= found
        return inherited | self._shelf.texts

    def _was_issued(self, pointer: str) -> bool:
        return pointer in self._shelf or pointer in self._shelf.inherited()
