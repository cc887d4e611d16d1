"""A miss: a reply to the whole history copies something that the gateway would have removed, and so needs a recall.

This judges folding, so it borrows none of folding's ideas of what matters. A packet gets no credit for listing a name:
the name must stand there among its own surroundings.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cortex.model.conversation import Call, Conversation, Message, Part, Text, Thinking, plain_text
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
_BYTES_FOR_A_WORD = 100


@dataclass(frozen=True, slots=True)
class Recalls:
    """What recalling would add to one request, in estimated tokens."""

    carried: int = 0
    """Text that earlier requests recalled, and that this one still holds."""
    fetched: int = 0
    """What its own reply needs back: a page of the newest source of each thing that is gone."""


class Misses:
    """Follows one conversation, request by request. A history that does not extend the last one starts it afresh."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._messages_read = self._rounds_read = 0
        self._anchor = b""
        self._last_seen: dict[str, int] = {}
        """The position of the newest message that holds each word."""
        self._recalled: list[str] = []
        self._carried_tokens = 0

    @property
    def memory_bytes(self) -> int:
        """Roughly."""
        return _BYTES_FOR_A_WORD * len(self._last_seen) + sum(map(len, self._recalled))

    def recalls_for(
        self, conversation: Conversation, view: Sequence[Entry] | None, reply: Sequence[Part], has_folded: bool
    ) -> Recalls:
        """`view` is None where the history goes as it came. `has_folded`: this request made a fold."""
        if not self._is_extended_by(conversation):
            self._start_afresh()
        if has_folded:
            self._recalled, self._carried_tokens = [], 0
        carried = self._carried_tokens
        if view is None:
            return Recalls(carried)
        self._read(conversation)
        history = conversation.messages
        fetched = self._fetch(self._absent(history, view, reply), history)
        self._carried_tokens += fetched
        return Recalls(carried, fetched)

    def _is_extended_by(self, conversation: Conversation) -> bool:
        """By the last reply that was read, since some clients vary what follows it."""
        rounds = conversation.rounds[: self._rounds_read]
        anchor = rounds[-1].anchor if rounds else conversation.opening_key
        return anchor == self._anchor and len(conversation.messages) >= self._messages_read

    def _read(self, conversation: Conversation) -> None:
        messages = conversation.messages
        for at in range(self._messages_read, len(messages)):
            for text in map(plain_text, messages[at].parts):
                self._last_seen.update(dict.fromkeys(_WORD.findall(text), at))
        self._messages_read, self._rounds_read = len(messages), len(conversation.rounds)
        self._anchor = conversation.anchor

    def _absent(self, history: Sequence[Message], view: Sequence[Entry], reply: Sequence[Part]) -> set[str]:
        """What the reply may have copied, and the view does not show."""
        said = [part for part in reply if isinstance(part, Text | Call)]
        whole = {entry for entry in view if isinstance(entry, Message)}
        words = {word for part in said for word in _WORD.findall(plain_text(part)) if word in self._last_seen}
        names = {word for word in words if history[self._last_seen[word]] not in whole and _UNLIKE_PROSE.search(word)}
        lines = {line for part in said if isinstance(part, Call) for line in _quoted_lines(part)}
        absent = names | lines
        written_by_gateway = []
        for text, is_verbatim in _newest_first(self._recalled, view):
            if not absent:
                break
            if is_verbatim:
                absent = {copied for copied in absent if copied not in text}
            else:
                written_by_gateway.append(text)
        shown = "\0".join(written_by_gateway)
        unlisted = {copied for copied in absent if copied not in shown}
        return unlisted | {name for name in absent - unlisted - lines if not _is_quoted(name, shown, history)}

    def _fetch(self, absent: set[str], history: Sequence[Message]) -> int:
        tokens = 0
        for source in _sources(history):
            if not absent:
                break
            if found := {text for text in absent if text in source}:
                absent -= found
                self._recalled.append(source)
                tokens += min(estimate_tokens(source), PAGE_TOKENS)
        return tokens


def _sources(history: Sequence[Message]) -> Iterator[str]:
    """The newest first."""
    return (plain_text(part) for message in reversed(history) for part in reversed(message.parts))


def _is_quoted(name: str, shown: str, history: Sequence[Message]) -> bool:
    """Whether the gateway's text has the name with some of the characters that stood beside it."""
    passages = {
        shown[max(found.start() - before, 0) : found.end() + _SURROUNDING_CHARS - before]
        for found in re.finditer(re.escape(name), shown)
        for before in (0, _SURROUNDING_CHARS // 2, _SURROUNDING_CHARS)
    }
    sources = (source for source in _sources(history) if name in source)
    return any(source in shown or any(passage in source for passage in passages) for source in sources)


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
