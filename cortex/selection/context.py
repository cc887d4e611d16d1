"""A context prompt: one prompt that holds a task and the excerpts it needs from files and conversations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import msgspec

from cortex.model.conversation import Call, Message, Opaque, Result, Role, Text, plain_text
from cortex.selection.choice import Choice, Disposition, Layout, Refused
from cortex.selection.chunks import Chunk, split
from cortex.selection.scoring import Scorer
from cortex.selection.turns import GAP, NOTICE
from cortex.text.tokens import estimate_tokens

_GAP_TOKENS = 12
_LABEL_TOKENS = 7
_SPACING_TOKENS = 2
_OPENING_CHARS = 80


@dataclass(frozen=True)
class Source:
    """A conversation, or a file as one message. Only a user's message can hold markers, rules and corrections."""

    name: str
    messages: Sequence[Message]

    @classmethod
    def of_text(cls, name: str, text: str, role: Role = Role.USER) -> "Source":
        return cls(name, [Message(role, (Text(text),))])


class ChunkRecord(msgspec.Struct, frozen=True, gc=False):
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
class ContextPrompt:
    text: str
    tokens: int
    chunk_ids: frozenset[int]


class _Section(msgspec.Struct, frozen=True, gc=False):
    """One part of a message, or a whole file."""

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


class ContextSelector:
    """Builds a task's prompt, and wider ones after it. The same input always gives the same bytes."""

    def __init__(self, task: str, sources: Sequence[Source]) -> None:
        self._task, self._sources = task.strip(), sources
        self._chunks: list[Chunk] = []
        self._sections: list[_Section] = []
        self._section_of: list[int] = []
        self._lines: list[tuple[int, int]] = []
        self._costs: list[int] = []
        for at, source in enumerate(sources):
            for number, message in enumerate(source.messages, 1):
                for role, kind, text in _texts(message):
                    label = f"[{number}, {kind}]" if len(source.messages) > 1 else ""
                    self._add(at, number, label, text, split(text, role))
        turns = [section for section in self._sections if section.label]
        newest = [at for section in reversed(turns[-2:]) for at in reversed(section.chunks)]
        layout = Layout(self._costs, _GAP_TOKENS, lambda kept: estimate_tokens(self._render(kept)))
        self._choice = Choice(Scorer(self._chunks), layout, task, newest)

    def _add(self, source: int, message: int, label: str, text: str, chunks: list[Chunk]) -> None:
        if not chunks:
            return
        first = len(self._chunks)
        line, counted = 1, 0
        for chunk in chunks:
            line += text.count("\n", counted, chunk.start)
            self._lines.append((line, line + chunk.text.count("\n")))
            self._costs.append(chunk.tokens + _SPACING_TOKENS + (_LABEL_TOKENS if line == 1 and label else 0))
            self._section_of.append(len(self._sections))
            self._chunks.append(chunk)
            counted = chunk.start
        self._sections.append(_Section(source, message, label, text, range(first, len(self._chunks))))

    def select(self, budget_tokens: int) -> ContextPrompt | Refused:
        """The budget covers the whole prompt, task included."""
        system = {chunk.text: at for at, chunk in reversed(list(enumerate(self._chunks))) if chunk.role is Role.SYSTEM}
        refused = self._choice.decide(budget_tokens, dict.fromkeys(system.values(), "system text"))
        return refused or self._prompt(sorted(self._choice.kept))

    def widen(self, extra_tokens: int, wanted: Sequence[str] = ()) -> ContextPrompt:
        """The last prompt with the best omitted chunks added, first those that hold the `wanted` words."""
        self._choice.widen(extra_tokens, wanted)
        return self._prompt(sorted(self._choice.kept))

    def full(self) -> ContextPrompt:
        return self._prompt(list(range(len(self._chunks))))

    def records(self) -> list[ChunkRecord]:
        """Every chunk's standing in the last prompt or refusal."""
        records = []
        for at, (chunk, parts) in enumerate(zip(self._chunks, self._choice.parts(), strict=True)):
            section = self._sections[self._section_of[at]]
            ruling = self._choice.ruling(at)
            record = ChunkRecord(
                id=at,
                source=self._sources[section.source].name,
                message=section.message,
                role=chunk.role,
                lines=self._lines[at],
                tokens=chunk.tokens,
                disposition=ruling.disposition,
                reason=ruling.reason,
                score=round(self._choice.scores[at], 3),
                parts=parts,
                opening=chunk.text[:_OPENING_CHARS],
            )
            records.append(record)
        return records

    def _prompt(self, kept: list[int]) -> ContextPrompt:
        text = self._render(kept)
        return ContextPrompt(text, estimate_tokens(text), frozenset(kept))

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
        for is_kept, run in groupby(section.chunks, key=set(kept).__contains__):
            ids = list(run)
            if is_kept:
                pieces.append(section.text[self._chunks[ids[0]].start : self._chunks[ids[-1]].end])
            else:
                first, last = self._lines[ids[0]][0], self._lines[ids[-1]][1]
                pieces.append(f"[... lines {first}-{last} omitted]" if last > first else f"[... line {first} omitted]")
        return "\n".join(pieces)
