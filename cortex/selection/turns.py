"""A chat as chunks, and the messages that present any choice of them. Order and roles stay, and gaps are marked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from threading import Lock
from weakref import WeakKeyDictionary

from cachetools import LRUCache, cached
from msgspec import structs

from cortex.model.conversation import Message, Role, Text, Thinking, part_tokens
from cortex.model.view import Edited, Entry, Note
from cortex.selection.chunks import Chunk, chunk_of, split
from cortex.selection.cues import WHOLE_TEXT
from cortex.selection.quotes import quote
from cortex.selection.scoring import Scorer
from cortex.text.terms import terms
from cortex.text.tokens import MESSAGE_TOKENS

GAP = "[...]"
NOTICE = f"[Text was left out at each {GAP}. If you need it, reply with only the line\nRECALL: words to look for]"
_OWN_LINES, _OWN_CHARS = 3, 400
"""How much of each end of a paste may be the user's own words."""
_ASKS = re.compile(r"[?؟](?![\w=.&])|？")
_CACHED_CHARS = 8_000_000
_CHUNK_OVERHEAD_CHARS = 100


def _memory_of(chunks: Sequence[Chunk]) -> int:
    return sum([len(chunk.text) + _CHUNK_OVERHEAD_CHARS for chunk in chunks])


@cached(LRUCache(_CACHED_CHARS, getsizeof=_memory_of), lock=Lock())
def _chunks(text: str, role: Role, *, whole: bool) -> list[Chunk]:
    return [chunk_of(text, role)] if whole else split(text, role)


@cached(LRUCache(_CACHED_CHARS, getsizeof=lambda scorer: _memory_of(scorer.chunks)), lock=Lock())
def _scorer(chunks: tuple[Chunk, ...]) -> Scorer:
    return Scorer(chunks)


def _blank(role: Role) -> Chunk:
    """Stands for text that must not be ranked."""
    return _chunks("", role, whole=True)[0]


@dataclass(frozen=True, slots=True)
class ChunkedMessage:
    chunks: Sequence[Chunk]
    costs: Sequence[int]
    parts: Sequence[int] = (0,)
    """The position of the part that each chunk comes from."""
    pinned: Sequence[int] = ()
    """The chunks that must stay."""
    is_reasoning: bool = False
    """Reasoning sent as an item of its own, which is only valid together with the reply that follows it."""


_chunked_messages: WeakKeyDictionary[Message, ChunkedMessage] = WeakKeyDictionary()


def _chunked(message: Message) -> ChunkedMessage:
    """A user's text may be kept in part. Any other message is one chunk."""
    role = message.role
    kinds = {type(part) for part in message.parts}
    if role not in (Role.USER, Role.ASSISTANT) or not kinds <= {Text, Thinking}:
        # System text is no subject of the talk, so it lends no score to its neighbours.
        text = "" if role is Role.SYSTEM else message.text
        return ChunkedMessage(_chunks(text, role, whole=True), [message.tokens], pinned=[0])
    if role is Role.USER:
        chunks, costs, parts = [], [], []
        for position, part in enumerate(message.parts):
            if isinstance(part, Text) and part.text.strip():
                for chunk in _chunks(part.text, role, whole=False):
                    chunks.append(chunk)
                    costs.append(chunk.tokens + (1 if chunk.start else MESSAGE_TOKENS))
                    parts.append(position)
        if chunks:
            return ChunkedMessage(chunks, costs, parts)
    is_reasoning = role is Role.ASSISTANT and kinds <= {Thinking}
    return ChunkedMessage(_chunks(message.text, role, whole=True), [message.tokens], is_reasoning=is_reasoning)


def _lines_of(chunks: Sequence[Chunk]) -> list[str]:
    return [line for chunk in chunks for line in chunk.text.split("\n") if line.strip()]


def question_on_paste(message: Message) -> tuple[str, ChunkedMessage] | None:
    """The question before or after a long text, and the message in chunks of which both ends must stay."""
    chunked = _chunked(message)
    chunks, last = chunked.chunks, len(chunked.chunks) - 1
    if chunked.pinned or last < 4:
        return None
    # A greeting or a "thanks" may lie outside the question, so each end is two chunks long.
    own = [line[:_OWN_CHARS] for line in _lines_of(chunks[:2])[:_OWN_LINES]]
    own += [line[-_OWN_CHARS:] for line in _lines_of(chunks[-2:])[-_OWN_LINES:]]
    questions = [line for line in own if _ASKS.search(line)]
    if any(map(WHOLE_TEXT.search, [own[0], own[-1], *questions])):
        return None
    question = "\n".join(questions)
    pinned = [at for at in (0, 1, last - 1, last) if at in (0, last) or chunks[at].asks]
    asked = set(terms(question))
    if all(asked.isdisjoint(chunk.terms) for at, chunk in enumerate(chunks) if at not in pinned):
        return None
    # A pasted text's "must" is no rule for the chat, and the question would be its own best match.
    ranked = [structs.replace(chunk, is_rule=False, is_correction=False) for chunk in chunks]
    for at in pinned:
        chunk = chunks[at]
        ranked[at] = structs.replace(_blank(message.role), text=chunk.text, start=chunk.start, tokens=chunk.tokens)
    return question, replace(chunked, chunks=ranked, pinned=pinned)


@dataclass(frozen=True, slots=True)
class Turn:
    """A message, with any reasoning items that belong to it."""

    reasoning: Sequence[Message]
    message: Message
    chunks: range


class ChunkedChat:
    """The chunks of a chat, numbered from its start, so a chunk before the question keeps its number as it grows."""

    def __init__(self, messages: Sequence[Message], asked_at: int, paste: ChunkedMessage | None = None) -> None:
        """The message at `asked_at` is the question. It stays whole, unless `paste` has it in chunks."""
        self.chunks: list[Chunk] = []
        self.costs: list[int] = []
        self.pinned: list[int] = []
        self.turns: list[Turn] = []
        self._turn_of: list[int] = []
        self._part_of: list[int] = []
        reasoning: list[Message] = []
        for at, message in enumerate(messages):
            if at < asked_at:
                chunked = _chunked_messages.get(message) or _chunked_messages.setdefault(message, _chunked(message))
            elif at == asked_at and paste:
                chunked = paste
            else:  # The question would be its own best match, so its words are not ranked.
                chunked = ChunkedMessage([_blank(message.role)], [message.tokens], pinned=[0])
            if at == asked_at:
                self.asked_turn = len(self.turns)
            if chunked.is_reasoning and messages[at + 1].role is Role.ASSISTANT:
                reasoning.append(message)
            else:
                self._add(reasoning, message, chunked)
                reasoning = []

    def _add(self, reasoning: Sequence[Message], message: Message, chunked: ChunkedMessage) -> None:
        start = len(self.chunks)
        self.chunks += chunked.chunks
        self.costs += chunked.costs
        self.costs[start] += sum([item.tokens for item in reasoning])
        self.pinned += [start + offset for offset in chunked.pinned]
        self._part_of += chunked.parts
        self._turn_of += [len(self.turns)] * len(chunked.chunks)
        self.turns.append(Turn(reasoning, message, range(start, len(self.chunks))))

    def scorer(self) -> Scorer:
        return _scorer(tuple(self.chunks))

    def latest_turns(self, count: int) -> list[Turn]:
        """Of those that are not pinned, last first."""
        pinned = set(self.pinned)
        return list(islice((turn for turn in reversed(self.turns) if turn.chunks[0] not in pinned), count))

    def size(self, kept: list[int]) -> int:
        return size_of(self.entries(kept, quoted={}))

    def entries(self, kept: list[int], quoted: Mapping[int, Sequence[int]]) -> list[Entry]:
        """The messages that hold the chunks, which are given in order. `quoted` chunks go before a turn's text."""
        entries: list[Entry] = []
        last_role: Role | None = None
        next_turn = 0
        after_gap = False
        for number, group in groupby(kept, key=self._turn_of.__getitem__):
            turn, chosen = self.turns[number], set(group)
            after_gap = after_gap or number > next_turn
            next_turn = number + 1
            entry = turn.message if len(chosen) == len(turn.chunks) else self._shortened(turn, chosen)
            if number in quoted:
                entry = _with_text(entry, before=quote(self.chunks[at] for at in quoted[number])) or entry
            role = turn.message.role
            if role is not Role.SYSTEM:
                if last_role is None:
                    mark = f"{NOTICE}\n{GAP}" if after_gap else NOTICE
                    entry = _mark_before(entry, role, mark, entries, last_role)
                elif after_gap:
                    entry = _mark_before(entry, role, GAP, entries, last_role)
                last_role, after_gap = role, False
            entries += [*turn.reasoning, entry]
        return entries

    def _shortened(self, turn: Turn, chosen: set[int]) -> Edited:
        texts = {}
        for position, group in groupby(turn.chunks, key=self._part_of.__getitem__):
            part, pieces = turn.message.parts[position], []
            assert isinstance(part, Text)
            for is_kept, run in groupby(group, key=chosen.__contains__):
                chunks = [self.chunks[at] for at in run]
                pieces.append(part.text[chunks[0].start : chunks[-1].end] if is_kept else GAP)
            texts[position] = "\n".join(pieces)
        return Edited(turn.message, texts=texts)


def _mark_before(
    entry: Message | Edited, role: Role, mark: str, entries: list[Entry], last_role: Role | None
) -> Message | Edited:
    """Puts a mark between `entries` and the entry to follow, such that roles still alternate. Gives that entry."""
    if last_role is Role.USER and role is Role.USER:
        entries.append(Note(mark, Role.ASSISTANT))
    elif marked := _with_text(entry, before=f"{mark}\n"):
        return marked
    elif last_role is Role.USER and (marked := _with_text(entries[-1], after=f"\n{mark}")):
        entries[-1] = marked
    else:
        if last_role is Role.USER:
            entries.append(Note(GAP, Role.ASSISTANT))
        entries.append(Note(mark))
        if role is Role.USER:
            entries.append(Note(GAP, Role.ASSISTANT))
    return entry


def _with_text(entry: Entry, before: str = "", after: str = "") -> Edited | None:
    """A user's message with more at one end of its text, which costs less than a message of its own."""
    message, texts = (entry.message, entry.texts) if isinstance(entry, Edited) else (entry, {})
    if not isinstance(message, Message) or message.role is not Role.USER:
        return None
    parts = [(position, part) for position, part in enumerate(message.parts) if isinstance(part, Text)]
    if not parts:
        return None
    position, part = parts[0] if before else parts[-1]
    return Edited(message, texts={**texts, position: before + texts.get(position, part.text) + after})


def _tokens(entry: Entry) -> int:
    if isinstance(entry, Edited):
        parts = enumerate(entry.message.parts)
        return sum([part_tokens(Text(entry.texts[at]) if at in entry.texts else part) for at, part in parts])
    return entry.tokens if isinstance(entry, Message) else part_tokens(Text(entry.text))


def size_of(entries: Sequence[Entry]) -> int:
    return sum(map(_tokens, entries))
