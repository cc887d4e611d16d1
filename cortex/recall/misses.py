"""A miss: the recorded reply copies something that the gateway had removed, so the model would have recalled it.

This judges folding, so it borrows none of folding's ideas of what matters. A packet gets no credit for listing a name:
the name must stand there among its own surroundings.
"""

import re
from collections.abc import Iterator, Sequence

from cortex.model.conversation import Call, Message, Text, Thinking, plain_text
from cortex.model.view import Edited, Entry
from cortex.recall.answers import PAGE_TOKENS
from cortex.text.tokens import estimate_tokens

_WORD = re.compile(r"\w{6,200}", re.ASCII)
# Prose has no word with an inner underscore or capital, or with a letter beside digits.
_UNLIKE_PROSE = re.compile(r"[^_]_[^_]|[a-z][A-Z]|[A-Za-z]\d\d|\d[A-Za-z]+\d|\d\d[A-Za-z]")
_QUOTING_ARGUMENT = re.compile(r"old|search|find", re.IGNORECASE)
_PATCH_OPENING = "*** Update File"
_UNGUESSABLE_LINE_CHARS = 20
_SURROUNDING_CHARS = 10


class Misses:
    """Follows one history as it grows."""

    def __init__(self) -> None:
        self._messages_read = 0
        self._sources: list[str] = []
        self._last_seen: dict[str, Message] = {}
        """The newest message that holds each word."""
        self._recalled: list[str] = []
        self.carried_tokens = 0
        """Recalled text that later requests still hold."""

    def forget_recalls(self) -> None:
        self._recalled, self.carried_tokens = [], 0

    def recall(self, history: Sequence[Message], view: Sequence[Entry] | None, reply: Sequence[Message]) -> int:
        """The tokens that the reply needs back: a page of the newest source of each thing that is gone."""
        if view is None:  # The history went as it came.
            return 0
        self._read(history)
        absent = self._absent(view, reply)
        tokens = 0
        for source in reversed(self._sources):
            if not absent:
                break
            if found := {text for text in absent if text in source}:
                absent -= found
                self._recalled.append(source)
                tokens += min(estimate_tokens(source), PAGE_TOKENS)
        self.carried_tokens += tokens
        return tokens

    def _read(self, history: Sequence[Message]) -> None:
        for message in history[self._messages_read :]:
            for text in map(plain_text, message.parts):
                self._sources.append(text)
                self._last_seen.update(dict.fromkeys(_WORD.findall(text), message))
        self._messages_read = len(history)

    def _absent(self, view: Sequence[Entry], reply: Sequence[Message]) -> set[str]:
        """What the reply may have copied, and the view does not show."""
        said = [part for message in reply for part in message.parts if isinstance(part, Text | Call)]
        whole = {entry for entry in view if isinstance(entry, Message)}
        words = {word for part in said for word in _WORD.findall(plain_text(part)) if word in self._last_seen}
        names = {word for word in words if self._last_seen[word] not in whole and _UNLIKE_PROSE.search(word)}
        lines = {line for part in said if isinstance(part, Call) for line in _quoted_lines(part)}
        absent = names | lines
        for text, is_verbatim in _newest_first(self._recalled, view):
            if not absent:
                break
            found = {copied for copied in absent if copied in text}
            absent -= {copied for copied in found if is_verbatim or copied in lines or self._is_quoted(copied, text)}
        return absent

    def _is_quoted(self, name: str, text: str) -> bool:
        """Whether the gateway's text has the name with some of the characters that stood beside it."""
        sources = [source for source in self._sources if name in source]
        for found in re.finditer(re.escape(name), text):
            for before in (0, _SURROUNDING_CHARS // 2, _SURROUNDING_CHARS):
                passage = text[max(found.start() - before, 0) : found.end() + _SURROUNDING_CHARS - before]
                if any(passage in source for source in sources):
                    return True
        return any(source in text for source in sources)


def _quoted_lines(call: Call) -> Iterator[str]:
    """The lines that an edit must match exactly."""
    for key, value in call.fields():
        if _PATCH_OPENING in value:
            lines = [line[1:] for line in value.split("\n") if line.startswith((" ", "-"))]
        elif _QUOTING_ARGUMENT.match(key):
            lines = value.split("\n")
        else:
            continue
        yield from (line for line in map(str.strip, lines) if len(line) >= _UNGUESSABLE_LINE_CHARS)


def _newest_first(recalled: Sequence[str], view: Sequence[Entry]) -> Iterator[tuple[str, bool]]:
    """Each text that the model sees, and whether it is as the client wrote it."""
    yield from ((text, True) for text in recalled)
    for entry in reversed(view):
        if isinstance(entry, Message):
            yield from ((plain_text(part), True) for part in entry.parts)
        elif isinstance(entry, Edited):
            for at, part in enumerate(entry.message.parts):
                if at in entry.texts:
                    yield entry.texts[at], False
                elif not (entry.drop_thinking and isinstance(part, Thinking)):
                    yield plain_text(part), True
        else:
            yield entry.text, False
