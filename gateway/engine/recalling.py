"""Answer recalls from the archive, and from the client's history where the archive has lost a text."""

from collections.abc import Mapping, Sequence

from archive.pointer import pointers_in
from archive.sql import StorageError
from archive.store import Archive
from cortex.recall.answers import FAILED, answer
from cortex.recall.folded import FoldedTexts
from cortex.recall.request import RecallRequest
from gateway.engine.context import TurnContext
from gateway.storage.conversations import renew_capsules

_INHERITED_DEPTH = 3
_MOST_INHERITED = 5_000


class Recaller:
    def __init__(self, context: TurnContext, folded: FoldedTexts, holder: str) -> None:
        assert context.states.sql, "a turn that answers recalls has an archive"
        self._sql = context.states.sql
        self._trace = context.trace
        self._folded = folded
        self._holder = holder
        self._archive = Archive(self._sql, context.trace.caller)
        self._borrowed: list[str] = []
        """Pointers that were read, and that this conversation did not fold itself."""

    def answers(self, requests: Sequence[RecallRequest], page_tokens: int) -> list[str]:
        try:
            answers = [
                answer(request, self._fetch, self._all_texts, self._was_issued, page_tokens) for request in requests
            ]
        except Exception as error:
            self._trace.own_fault("a recall failed", error)
            return [FAILED] * len(requests)
        try:
            renew_capsules(self._sql, self._trace.caller, self._borrowed)
        except StorageError as error:
            self._trace.warn(f"a capsule's retention could not be renewed: {error}")
        return answers

    def _stored(self, pointer: str) -> str | None:
        try:
            return self._archive.get(pointer) if pointer.isascii() and pointer.isprintable() else None
        except StorageError as error:
            self._trace.warn(f"a recall could not use the archive: {error}")
            return None

    def _fetch(self, pointer: str) -> str | None:
        text = self._stored(pointer)
        if text is not None and pointer not in self._folded:
            self._borrowed.append(pointer)
        if text is None and (text := self._folded.text_of(pointer)) is not None:
            try:
                self._archive.put([text], self._holder)
                self._trace.warn(f"{pointer} was restored from the client's history")
            except StorageError as error:
                self._trace.warn(f"{pointer} could not be stored again: {error}")
        self._trace.recalled.append("unknown id" if text is None else pointer)
        return text

    def _all_texts(self) -> Mapping[str, str]:
        self._trace.recalled.append("query")
        # A capsule points to an index, which points to the rest.
        pointers: Sequence[str] = self._folded.inherited()
        inherited: dict[str, str] = {}
        for _ in range(_INHERITED_DEPTH):
            fresh = [pointer for pointer in dict.fromkeys(pointers) if pointer not in inherited][-_MOST_INHERITED:]
            found = {pointer: text for pointer in fresh if (text := self._stored(pointer))}
            pointers = [pointer for text in found.values() for pointer in pointers_in(text)]
            inherited |= found
        return inherited | self._folded.texts

    def _was_issued(self, pointer: str) -> bool:
        return pointer in self._folded or pointer in self._folded.inherited()
