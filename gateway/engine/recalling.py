"""Answer recalls from the archive, and from the client's history where the archive has lost a text."""

from collections.abc import Sequence

from archive.pointer import pointers_in
from archive.sql import StorageError
from archive.store import Archive
from cortex.folding.attachments import MEDIA_HEADING
from cortex.recall.answers import FAILED, answer
from cortex.recall.attachments import ATTACHED, NOT_ATTACHED, Recalled
from cortex.recall.corpus import Corpus
from cortex.recall.folded import FoldedTexts
from cortex.recall.request import RecallRequest
from cortex.text.tokens import estimate_tokens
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

    def answers(self, requests: Sequence[RecallRequest], page_tokens: int, room_tokens: float) -> list[Recalled]:
        """Each answer's text keeps to `page_tokens`, and with its images and documents to `room_tokens`."""
        try:
            answers = [self._answer(request, page_tokens, room_tokens) for request in requests]
        except Exception as error:
            self._trace.own_fault("a recall failed", error)
            return [Recalled(FAILED)] * len(requests)
        try:
            renew_capsules(self._sql, self._trace.caller, self._borrowed)
        except StorageError as error:
            self._trace.warn(f"a capsule's retention could not be renewed: {error}")
        return answers

    def _answer(self, request: RecallRequest, page_tokens: int, room_tokens: float) -> Recalled:
        media = self._folded.media.get(request.id, ()) if request.id else ()
        text = answer(request, self._fetch, self._corpus, self._was_issued, page_tokens)
        reads_on = (request.start_line or 1) > 1 or request.offset
        return Recalled(text).with_attachments(() if reads_on else media, room_tokens - estimate_tokens(text))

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
        if text is None and pointer in self._folded.media:  # The client's history still has the block.
            text = MEDIA_HEADING
        self._trace.recalled.append("unknown id" if text is None else pointer)
        if text and text.startswith(MEDIA_HEADING):  # Its base64 is of no use to a model.
            return ATTACHED if pointer in self._folded.media else NOT_ATTACHED
        return text

    def _corpus(self) -> Corpus:
        self._trace.recalled.append("query")
        # A capsule points to an index, which points to the rest.
        pointers: Sequence[str] = self._folded.inherited()
        inherited: dict[str, str] = {}
        for _ in range(_INHERITED_DEPTH):
            fresh = [pointer for pointer in dict.fromkeys(pointers) if pointer not in inherited][-_MOST_INHERITED:]
            found = {pointer: text for pointer in fresh if (text := self._stored(pointer))}
            pointers = [pointer for text in found.values() for pointer in pointers_in(text)]
            inherited |= found
        return self._folded.corpus(inherited)

    def _was_issued(self, pointer: str) -> bool:
        return pointer in self._folded or pointer in self._folded.inherited()
