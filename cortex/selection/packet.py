"""A packet: one prompt that holds a task and the excerpts it needs from files and conversations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import msgspec

from cortex.model.conversation import Call, Message, Opaque, Result, Role, Text, plain_text
from cortex.selection.chat import GAP, NOTICE
from cortex.selection.choice import Choice, Disposition, Layout, Refused
from cortex.selection.chunks import Chunk, split
from cortex.selection.scoring import Index
from cortex.text.tokens import estimate_tokens

_GAP_TOKENS = 12
_LABEL_TOKENS = 7
_SPACING_TOKENS = 2


@dataclass(frozen=True)
class Source:
    """A conversation, or a file as one message. Only a user's message can hold markers, rules and corrections."""

    name: str
    messages: Sequence[Message]

    @classmethod
    def of_text(cls, name: str, text: str, role: Role = Role.USER) -> "Source":
        return cls(name, [Message(role, (Text(text),))])


class Record(msgspec.Struct, frozen=True, gc=False):
    """What became of one chunk, and why."""

    id: int
    source: str
    message: int
    role: Role
    lines: tuple[int, int]
    """First and last, counted from 1 within the file or the message's part."""
    tokens: int
    disposition: Disposition
    reason: str
    score: float
    parts: dict[str, float]
    opening: str


@dataclass(frozen=True)
class Packet:
    text: str
    tokens: int
    chunk_ids: frozenset[int]


class _Section(msgspec.Struct, frozen=True, gc=False):
    source: int
    message: int
    label: str
    text: str
    chunks: range


def _texts(message: Message) -> Iterator[tuple[Role, str, str]]:
    """Each part's standing, label and text. A model's reasoning is no context for another question."""
    for part in message.parts:
        match part:
            case Text():
                yield message.role, message.role, part.text
            case Call():
                yield Role.TOOL, f"call to {part.name}", plain_text(part)
            case Result():
                shown = [part.text, *(f"[{each.kind} not shown]" for each in part.attachments)]
                yield Role.TOOL, "tool output", "\n".join(shown)
            case Opaque():
                yield Role.TOOL, message.role, f"[{part.kind} not shown]"


class Packer:
    """Builds a task's packet, and wider ones after it. The same input always gives the same bytes."""

    def __init__(self, task: str, sources: Sequence[Source]) -> None:
        self._task, self._sources = task.strip(), sources
        self._chunks: list[Chunk] = []
        self._sections: list[_Section] = []
        self._section_of: list[int] = []
        self._lines: list[tuple[int, int]] = []
        self._costs: list[int] = []
        texts = [
            (at, number, f"[{number}, {label}]" if len(source.messages) > 1 else "", role, text)
            for at, source in enumerate(sources)
            for number, message in enumerate(source.messages, 1)
            for role, label, text in _texts(message)
        ]
        chunked = [split(text, role) for _, _, _, role, text in texts]
        for (at, number, label, _, text), chunks in zip(texts, chunked, strict=True):
            if chunks:
                self._add(at, number, label, text, chunks)
        turns = [section for section in self._sections if section.label]
        newest = [at for section in reversed(turns[-2:]) for at in reversed(section.chunks)]
        layout = Layout(self._costs, _GAP_TOKENS, lambda kept: estimate_tokens(self._render(kept)))
        self._choice = Choice(Index(self._chunks), layout, task, newest)

    def _add(self, source: int, message: int, label: str, text: str, chunks: list[Chunk]) -> None:
        first, line, counted = len(self._chunks), 1, 0
        for chunk in chunks:
            line += text.count("\n", counted, chunk.start)
            self._lines.append((line, line + chunk.text.count("\n")))
            self._costs.append(chunk.tokens + _SPACING_TOKENS + (_LABEL_TOKENS if line == 1 and label else 0))
            self._section_of.append(len(self._sections))
            self._chunks.append(chunk)
            counted = chunk.start
        self._sections.append(_Section(source, message, label, text, range(first, len(self._chunks))))

    def pack(self, budget_tokens: int) -> Packet | Refused:
        """The budget covers the whole prompt, task included."""
        system = {chunk.text: at for at, chunk in reversed(list(enumerate(self._chunks))) if chunk.role is Role.SYSTEM}
        refused = self._choice.decide(budget_tokens, dict.fromkeys(system.values(), "system text"))
        return refused or self._packet(sorted(self._choice.kept))

    def widen(self, extra_tokens: int, wanted: Sequence[str] = ()) -> Packet:
        """The last packet with the best omitted chunks added, first those that hold the `wanted` words."""
        self._choice.widen(extra_tokens, wanted)
        return self._packet(sorted(self._choice.kept))

    def full(self) -> Packet:
        return self._packet(list(range(len(self._chunks))))

    def records(self) -> list[Record]:
        """Every chunk's standing in the last packet or refusal."""
        records = []
        for at, (chunk, parts) in enumerate(zip(self._chunks, self._choice.parts(), strict=True)):
            section = self._sections[self._section_of[at]]
            place = self._sources[section.source].name, section.message, chunk.role, self._lines[at]
            score = round(self._choice.scores[at], 3)
            records.append(Record(at, *place, chunk.tokens, *self._choice.ruling(at), score, parts, chunk.text[:80]))
        return records

    def _packet(self, kept: list[int]) -> Packet:
        text = self._render(kept)
        return Packet(text, estimate_tokens(text), frozenset(kept))

    def _render(self, kept: list[int]) -> str:
        blocks = ["# Context"]
        if len(kept) < len(self._chunks):
            blocks.append(NOTICE)
        source, previous, shown = -1, -1, 0
        for number, group in groupby(kept, key=self._section_of.__getitem__):
            section = self._sections[number]
            if section.source != source:
                blocks += self._gap_to(previous + 1, source)
                source, shown = section.source, shown + 1
                blocks.append(f"## {self._sources[source].name}")
            if number > previous + 1:
                blocks += self._gap_to(number - 1, source)
            text = self._excerpts(section, list(group))
            blocks.append(f"{section.label}\n{text}" if section.label else text)
            previous = number
        blocks += self._gap_to(previous + 1, source)
        if len(kept) < len(self._chunks) and shown < len(self._sources):
            blocks.append(f"[... {len(self._sources) - shown} whole file(s) omitted]")
        return "\n\n".join([*blocks, "# Task", self._task]) + "\n"

    def _gap_to(self, skipped: int, source: int) -> list[str]:
        """A mark for a skipped section, if it belongs to this source. Message numbers show how much is missing."""
        return [GAP] if skipped < len(self._sections) and self._sections[skipped].source == source else []

    def _excerpts(self, section: _Section, kept: list[int]) -> str:
        if len(kept) == len(section.chunks):
            return section.text[self._chunks[kept[0]].start : self._chunks[kept[-1]].end]
        pieces: list[str] = []
        next_chunk = section.chunks.start
        for _, run in groupby(enumerate(kept), key=lambda pair: pair[1] - pair[0]):
            ids = [at for _, at in run]
            pieces += self._omitted(next_chunk, ids[0])
            pieces.append(section.text[self._chunks[ids[0]].start : self._chunks[ids[-1]].end])
            next_chunk = ids[-1] + 1
        return "\n".join([*pieces, *self._omitted(next_chunk, section.chunks.stop)])

    def _omitted(self, start: int, stop: int) -> Iterator[str]:
        if start < stop:
            first, last = self._lines[start][0], self._lines[stop - 1][1]
            yield f"[... lines {first}-{last} omitted]" if last > first else f"[... line {first} omitted]"
