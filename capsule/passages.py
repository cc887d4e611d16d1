"""A conversation as quotable passages. Secrets are masked before anything is cut, so no half of one survives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from archive.pointer import Pointer, pointer_to
from capsule.records import Quote, Voice
from cortex.agents.authors import Author, authors_of
from cortex.agents.tags import GAP, without_authority
from cortex.model.conversation import Call, Message, Result, Role, Text, Thinking
from cortex.text.names import names_in
from cortex.text.secrets import MASK, mask_secrets

CUT = GAP

_WORD = re.compile(r"[A-Za-z0-9_]{6,}")
_BLANK_LINES = re.compile(r"\n\s*\n")
_GAPS = re.compile(f"{re.escape(CUT)}|{re.escape(MASK)}|\n")


@dataclass(frozen=True)
class Passage:
    message: int
    voice: Voice
    original: str
    text: str
    """Masked, and of a user's message only what the person wrote."""
    part: Call | Result | None = None

    @cached_property
    def pointer(self) -> Pointer:
        return pointer_to(self.original)

    def quote(self, words: str, limit: int) -> Quote:
        if self.voice is not Voice.USER:
            words = without_authority(words)
        return Quote(clip(words, limit), self.voice, self.message, self.pointer)

    def contains(self, quotation: str) -> bool:
        """Every piece of the quotation is in the original, in order."""
        original, at = one_line(self.original), 0
        for piece in map(one_line, _GAPS.split(quotation)):
            if (at := original.find(piece, at)) < 0:
                return False
            at += len(piece)
        return True


class Source:
    def __init__(self, messages: Sequence[Message], masked: bool = True) -> None:
        self.messages, self.masked = messages, masked
        self.passages: list[Passage] = []
        reply_before = ""
        for number, message in enumerate(messages, 1):
            self.passages += _passages(number, message, reply_before)
            reply_before = message.text if message.role is Role.ASSISTANT else ""
        self._secrets: set[str] = set()
        if masked:
            self._mask_passages()

    def _mask_passages(self) -> None:
        texts = [mask_secrets(passage.text) for passage in self.passages]
        # A value that is recognised as a secret in one place is one wherever else it stands.
        for passage, text in zip(self.passages, texts, strict=True):
            if text != passage.text:
                lost = set(names_in(passage.text)).difference(names_in(text))
                self._secrets.update(name for name in lost if any(map(str.isdigit, name)))
        self.passages = [
            replace(passage, text=self._mask_known(text)) for passage, text in zip(self.passages, texts, strict=True)
        ]

    def _mask_known(self, text: str) -> str:
        if not self._secrets or self._secrets.isdisjoint(_WORD.findall(text)):
            return text
        return _WORD.sub(lambda word: MASK if word[0] in self._secrets else word[0], text)

    def mask(self, text: str) -> str:
        return self._mask_known(mask_secrets(text)) if self.masked else text

    def spoken(self, *voices: Voice) -> list[Passage]:
        return [passage for passage in self.passages if passage.voice in voices and passage.text]

    @cached_property
    def index(self) -> str:
        """A table of contents, through which a single pointer reaches the whole conversation."""
        return "\n".join(
            f"{each.message} {each.part.name if isinstance(each.part, Call) else each.voice} {each.pointer} "
            + one_line(each.text[:300])[:100]
            for each in self.passages
            if each.original
        )

    def texts(self) -> dict[Pointer, str]:
        """The exact, unmasked text behind every pointer in a capsule of this conversation or in its index."""
        return {each.pointer: each.original for each in self.passages} | {pointer_to(self.index): self.index}


def _passages(number: int, message: Message, reply_before: str) -> Iterator[Passage]:
    authored = authors_of(message, reply_before)
    for part in message.parts:
        if isinstance(part, Call):
            text = "\n".join(f"{key}: {value}" if key else value for key, value in part.fields())
            yield Passage(number, Voice.CALL, text, text, part)
        elif isinstance(part, Result):
            yield Passage(number, Voice.OUTPUT, part.text, part.text, part)
        elif isinstance(part, Thinking) and part.text and not part.sealed_size:
            yield Passage(number, Voice.OTHER, part.text, part.text)
        elif isinstance(part, Text) and message.role is Role.USER:
            said = next(authored)
            if said.author is Author.USER:
                yield Passage(number, Voice.USER, said.text, said.typed)
            elif said.author is Author.TOOL:
                yield Passage(number, Voice.OUTPUT, said.text, said.text, Result("", said.text))
            elif said.text.strip():
                yield Passage(number, Voice.OTHER, said.text, said.text)
        elif isinstance(part, Text) and part.text.strip():
            voice = Voice.ASSISTANT if message.role is Role.ASSISTANT else Voice.OTHER
            yield Passage(number, voice, part.text, part.text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters. A long text keeps its end too, which is where people put their request."""
    text = _BLANK_LINES.sub("\n", text.strip())
    if len(text) <= limit:
        return text
    tail = limit // 3 if limit >= 240 else 0
    head, end = text[: limit - tail - len(CUT) - 1], text[len(text) - tail :]
    head = head[: head.rfind(" ")] if " " in head[-20:] else head
    end = end[end.find(" ") :] if " " in end[:20] else end
    for mark in (MASK, CUT):  # Half a mark would read as the source's own words.
        head = next((head[:-size] for size in range(1, len(mark)) if head.endswith(mark[:size])), head)
        end = next((end[size:] for size in range(1, len(mark)) if end.startswith(mark[-size:])), end)
    return f"{head.rstrip()} {CUT} {end.strip()}".strip()
