"""Selection for a chat without tools. Order and roles stay, every gap is marked, and nothing is reworded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter
from threading import Lock
from weakref import WeakKeyDictionary

from cachetools import LRUCache, cached
from msgspec import structs

from cortex.model.conversation import Message, Role, Text, Thinking, part_tokens
from cortex.model.view import Edited, Entry, Note
from cortex.selection.choice import Choice, Layout, Refused
from cortex.selection.chunks import Chunk, chunk_of, split
from cortex.selection.cues import WHOLE_TEXT
from cortex.selection.scoring import Index
from cortex.selection.terms import terms
from cortex.text.tokens import MESSAGE_TOKENS

GAP = "[...]"
NOTICE = f"[Text was left out at each {GAP}. If you need it, reply with only the line\nRECALL: words to look for]"
_GAP_TOKENS = 3
_OWN_LINES, _OWN_CHARS = 3, 400
"""How much of each end of a paste may be the user's own words."""
_ASKS = re.compile(r"[?؟](?![\w=.&])|？")
_CACHED_CHARS = 8_000_000
_CHUNK_OVERHEAD_CHARS = 100


@dataclass(frozen=True)
class ChatSelection:
    entries: tuple[Entry, ...]
    tokens: int
    kept: int
    omitted: int


@cached(LRUCache(_CACHED_CHARS, getsizeof=itemgetter(1)), lock=Lock())
def _weighed_chunks(text: str, role: Role, whole: bool) -> tuple[list[Chunk], int]:
    chunks = [chunk_of(text, role)] if whole else split(text, role)
    return chunks, len(text) + _CHUNK_OVERHEAD_CHARS * (len(chunks) + 1)


def _chunks(text: str, role: Role, whole: bool) -> list[Chunk]:
    return _weighed_chunks(text, role, whole)[0]


def _index_weight(index: Index) -> int:
    return sum([len(chunk.text) + _CHUNK_OVERHEAD_CHARS for chunk in index.chunks])


@cached(LRUCache(_CACHED_CHARS, getsizeof=_index_weight), lock=Lock())
def _index(chunks: tuple[Chunk, ...]) -> Index:
    return Index(chunks)


@dataclass(frozen=True, slots=True)
class _Cut:
    """A message as one or more chunks."""

    chunks: Sequence[Chunk]
    costs: Sequence[int]
    positions: Sequence[int]
    """The part that each chunk comes from."""
    pinned: Sequence[int] = ()
    """The chunks that must stay."""
    leads: bool = False
    """Reasoning sent as an item of its own, which is only valid together with the reply that follows it."""


_cuts: WeakKeyDictionary[Message, _Cut] = WeakKeyDictionary()


def _cut(message: Message) -> _Cut:
    role, kinds = message.role, {type(part) for part in message.parts}
    pinned = role not in (Role.USER, Role.ASSISTANT) or not kinds <= {Text, Thinking}
    if role is Role.USER and not pinned:
        texts = [(position, part.text) for position, part in enumerate(message.parts) if isinstance(part, Text)]
        if found := [(position, chunk) for position, text in texts for chunk in _chunks(text, role, False)]:
            positions, chunks = zip(*found, strict=True)
            return _Cut(chunks, [chunk.tokens + (1 if chunk.start else MESSAGE_TOKENS) for chunk in chunks], positions)
    # System text is no subject of the talk, so it lends no score to its neighbours.
    chunks = tuple(_chunks("" if role is Role.SYSTEM else message.text, role, True))
    return _Cut(chunks, [message.tokens], [0], [0] * pinned, leads=role is Role.ASSISTANT and kinds <= {Thinking})


def _question_on_paste(message: Message) -> tuple[str, _Cut] | None:
    """The question before or after a long text, and the message cut so that both of its ends stay."""
    cut = _cut(message)
    chunks, last = cut.chunks, len(cut.chunks) - 1
    if cut.pinned or last < 4:
        return None
    # A greeting or a "thanks" may lie outside the question.
    ends = [0, 1, last - 1, last]
    head, tail = (
        [line for at in pair for line in chunks[at].text.split("\n") if line.strip()] for pair in (ends[:2], ends[2:])
    )
    own = [line[:_OWN_CHARS] for line in head[:_OWN_LINES]] + [line[-_OWN_CHARS:] for line in tail[-_OWN_LINES:]]
    questions = [line for line in own if _ASKS.search(line)]
    if any(map(WHOLE_TEXT.search, [own[0], own[-1], *questions])):
        return None
    question = "\n".join(questions)
    pinned = [at for at in ends if at in (0, last) or chunks[at].asks]
    asked = set(terms(question))
    if all(asked.isdisjoint(chunk.terms) for at, chunk in enumerate(chunks) if at not in pinned):
        return None
    # The question would be its own best match, and a pasted text's "must" is no rule for the chat.
    blank = _chunks("", message.role, True)[0]
    ranked = [
        structs.replace(blank, text=chunk.text, start=chunk.start, tokens=chunk.tokens)
        if at in pinned
        else structs.replace(chunk, is_rule=False, is_correction=False)
        for at, chunk in enumerate(chunks)
    ]
    return question, replace(cut, chunks=ranked, pinned=pinned)


class _Chat:
    """A chat as chunks, and the entries that present any choice of them."""

    def __init__(self, messages: Sequence[Message], asked_at: int, paste: _Cut | None = None) -> None:
        self.chunks: list[Chunk] = []
        self.costs: list[int] = []
        self.pinned: dict[int, str] = {}
        self._turns: list[Sequence[Message]] = []
        self._spans: list[range] = []
        """Each turn's chunks."""
        self._turn_of: list[int] = []
        self._positions: list[int] = []
        first = 0
        for at, message in enumerate(messages):
            if at < asked_at:
                cut = _cuts.get(message) or _cuts.setdefault(message, _cut(message))
            elif at == asked_at and paste:
                cut = paste
            else:  # The question would be its own best match, so its words stay out of the index.
                cut = _Cut(_chunks("", message.role, True), [message.tokens], [0], pinned=[0])
            if cut.leads and messages[at + 1].role is Role.ASSISTANT:
                continue
            start = len(self.chunks)
            self.chunks += cut.chunks
            self.costs += cut.costs
            self._positions += cut.positions
            self._turn_of += [len(self._turns)] * len(cut.chunks)
            self._spans.append(range(start, len(self.chunks)))
            self._turns.append(messages[first : at + 1])
            if first < at:
                self.costs[start] += sum([lead.tokens for lead in messages[first:at]])
            for offset in cut.pinned:
                self.pinned[start + offset] = "must stay in place"
            first = at + 1

    def select(self, question: str, budget_tokens: int, wanted: Sequence[str]) -> ChatSelection | Refused:
        layout = Layout(self.costs, _GAP_TOKENS, lambda kept: sum(map(_tokens, self.entries(kept))))
        choice = Choice(_index(tuple(self.chunks)), layout, question, self.newest())
        if refused := choice.decide(budget_tokens, self.pinned, wanted):
            return refused
        entries, kept = self.entries(sorted(choice.kept)), len(choice.kept)
        return ChatSelection(tuple(entries), sum(map(_tokens, entries)), kept, len(self.chunks) - kept)

    def newest(self) -> list[int]:
        """The chunks of the last exchange before the question, last first."""
        spans = (span for span in reversed(self._spans) if span[0] not in self.pinned)
        return [at for span in islice(spans, 2) for at in reversed(span)]

    def entries(self, kept: list[int]) -> list[Entry]:
        entries: list[Entry] = []
        last_role: Role | None = None
        next_turn, gap = 0, False
        for number, group in groupby(kept, key=self._turn_of.__getitem__):
            turn, chosen = self._turns[number], list(group)
            message = turn[-1]
            gap, next_turn = gap or number > next_turn, number + 1
            if message.role is Role.SYSTEM:
                entries += turn
                continue
            entry = message if len(chosen) == len(self._spans[number]) else self._shortened(number, set(chosen))
            if gap or last_role is None:
                mark = GAP if last_role else f"{NOTICE}\n{GAP}" if gap else NOTICE
                if last_role is message.role is Role.USER:
                    entries.append(Note(mark, Role.ASSISTANT))
                elif marked := _marked(entry, before=f"{mark}\n"):
                    entry = marked
                elif last_role is Role.USER and (marked := _marked(entries[-1], after=f"\n{mark}")):
                    entries[-1] = marked
                else:
                    filler = Note(GAP, Role.ASSISTANT)
                    entries += (
                        [filler] * (last_role is Role.USER) + [Note(mark)] + [filler] * (message.role is Role.USER)
                    )
            entries += [*turn[:-1], entry]
            last_role, gap = message.role, False
        return entries

    def _shortened(self, number: int, chosen: set[int]) -> Edited:
        message, texts = self._turns[number][-1], {}
        for position, group in groupby(self._spans[number], key=self._positions.__getitem__):
            part, pieces = message.parts[position], []
            assert isinstance(part, Text)
            for is_kept, run in groupby(group, key=chosen.__contains__):
                chunks = [self.chunks[at] for at in run]
                pieces.append(part.text[chunks[0].start : chunks[-1].end] if is_kept else GAP)
            texts[position] = "\n".join(pieces)
        return Edited(message, texts=texts)


def _marked(entry: Entry, before: str = "", after: str = "") -> Edited | None:
    """A user's message with a mark at one end of its text, which costs less than a message for the mark."""
    message, texts = (entry.message, entry.texts) if isinstance(entry, Edited) else (entry, {})
    if not isinstance(message, Message) or message.role is not Role.USER:
        return None
    parts = [(position, part) for position, part in enumerate(message.parts) if isinstance(part, Text)]
    if not parts:
        return None
    position, part = parts[0 if before else -1]
    return Edited(message, texts={**texts, position: before + texts.get(position, part.text) + after})


def _tokens(entry: Entry) -> int:
    if isinstance(entry, Edited):
        parts = enumerate(entry.message.parts)
        return sum([part_tokens(Text(entry.texts[at]) if at in entry.texts else part) for at, part in parts])
    return entry.tokens if isinstance(entry, Message) else part_tokens(Text(entry.text))


def select_chat(messages: Sequence[Message], budget_tokens: int, wanted: Sequence[str] = ()) -> ChatSelection | Refused:
    """What to send of a chat whose last user message is the question. `wanted` holds words to bring in as well."""
    asked_at = next((at for at in reversed(range(len(messages))) if messages[at].role is Role.USER), None)
    if asked_at is None:
        return Refused("there is no user message to select for")
    chat = _Chat(messages, asked_at)
    if (size := sum([message.tokens for message in messages])) <= budget_tokens:
        return ChatSelection(tuple(messages), size, len(chat.chunks), 0)
    result = chat.select(messages[asked_at].text, budget_tokens, wanted)
    if isinstance(result, Refused) and (found := _question_on_paste(messages[asked_at])):
        question, paste = found
        return _Chat(messages, asked_at, paste).select(question, budget_tokens, wanted)
    return result
