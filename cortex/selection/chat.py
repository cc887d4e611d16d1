"""Selection for a chat without tools. Order and roles stay, every gap is marked, and nothing is reworded."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from threading import Lock

from cachetools import LRUCache, cached

from cortex.conversation import Message, Role, Text, Thinking, part_tokens
from cortex.selection.choice import Choice, Layout, Refused
from cortex.selection.chunks import Chunk, chunk_of, split
from cortex.selection.scoring import Index
from cortex.tokens import MESSAGE_TOKENS
from cortex.view import Edited, Entry, Note

GAP = "[...]"
NOTICE = f"[Text was left out at each {GAP}. If you need it, reply with only the line\nRECALL: words to look for]"
_GAP_TOKENS = 3
_CACHED_CHARS = 8_000_000
_CHUNK_OVERHEAD_CHARS = 100


@dataclass(frozen=True)
class ChatSelection:
    entries: tuple[Entry, ...]
    tokens: int
    kept: int
    omitted: int


def _weight(chunks: Sequence[Chunk]) -> int:
    return sum([len(chunk.text) for chunk in chunks]) + _CHUNK_OVERHEAD_CHARS * (len(chunks) + 1)


@cached(LRUCache(_CACHED_CHARS, getsizeof=_weight), lock=Lock())
def _chunks(text: str, role: Role, whole: bool) -> list[Chunk]:
    return [chunk_of(text, role)] if whole else split(text, role)


@cached(LRUCache(_CACHED_CHARS, getsizeof=lambda index: _weight(index.chunks)), lock=Lock())
def _index(chunks: tuple[Chunk, ...]) -> Index:
    return Index(chunks)


class _Chat:
    """A chat as chunks, and the entries that present any choice of them."""

    def __init__(self, messages: Sequence[Message], asked_at: int) -> None:
        self.chunks: list[Chunk] = []
        self.costs: list[int] = []
        self.pinned: dict[int, str] = {}
        self._turns: list[Sequence[Message]] = []
        self._spans: list[range] = []
        """Each turn's chunks."""
        self._places: list[tuple[int, int]] = []
        """Each chunk's turn and part."""
        first = 0
        for at, message in enumerate(messages):
            # Reasoning sent as an item of its own is only valid together with the reply that follows it.
            leads = message.role is Role.ASSISTANT and all(isinstance(part, Thinking) for part in message.parts)
            if not (leads and at + 1 < len(messages) and messages[at + 1].role is Role.ASSISTANT):
                self._add(messages[first : at + 1], is_open=at >= asked_at)
                first = at + 1

    def _add(self, turn: Sequence[Message], is_open: bool) -> None:
        message, first = turn[-1], len(self.chunks)
        plain = all(isinstance(part, Text | Thinking) for part in message.parts)
        fixed = is_open or not plain or message.role not in (Role.USER, Role.ASSISTANT)
        if message.role is Role.USER and not fixed:
            for position, part in enumerate(message.parts):
                for chunk in _chunks(part.text, Role.USER, False) if isinstance(part, Text) else ():
                    self.costs.append(chunk.tokens + (1 if chunk.start else MESSAGE_TOKENS))
                    self.chunks.append(chunk)
                    self._places.append((len(self._turns), position))
        if len(self.chunks) == first:
            # The question would be its own best match, and system text is no subject of the talk.
            text = "" if is_open or message.role is Role.SYSTEM else message.text
            self.chunks += _chunks(text, message.role, True)
            self.costs.append(sum([each.tokens for each in turn]))
            self._places.append((len(self._turns), 0))
            if fixed:
                self.pinned[first] = "must stay in place"
        self._turns.append(turn)
        self._spans.append(range(first, len(self.chunks)))

    def newest(self) -> list[int]:
        """The chunks of the last exchange before the question, last first."""
        spans = [span for span in self._spans if span[0] not in self.pinned]
        return [at for span in reversed(spans[-2:]) for at in reversed(span)]

    def entries(self, kept: list[int]) -> list[Entry]:
        entries: list[Entry] = []
        last_role: Role | None = None
        next_turn, gap = 0, False
        for number, group in groupby(kept, key=lambda at: self._places[at][0]):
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
        for position, group in groupby(self._spans[number], key=lambda at: self._places[at][1]):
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
    layout = Layout(chat.costs, _GAP_TOKENS, lambda kept: sum(map(_tokens, chat.entries(kept))))
    choice = Choice(_index(tuple(chat.chunks)), layout, messages[asked_at].text, chat.newest())
    if refused := choice.decide(budget_tokens, chat.pinned, wanted):
        return refused
    entries, kept = chat.entries(sorted(choice.kept)), len(choice.kept)
    return ChatSelection(tuple(entries), sum(map(_tokens, entries)), kept, len(chat.chunks) - kept)
