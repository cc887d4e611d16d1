"""A conversation as quotable passages. Secrets are masked before anything is cut, so no half of one survives."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from archive.pointer import Pointer, pointer_to
from capsule.records import Quote, Voice
from cortex.agents.authors import Author, authors_of
from cortex.agents.calls import CallKind
from cortex.agents.outcomes import output_of
from cortex.agents.tags import GAP, without_authority
from cortex.model.conversation import Call, Message, Result, Role, Text, Thinking, plain_text
from cortex.text.secrets import MASK, mask_secrets

_WORD = re.compile(r"[A-Za-z0-9_]{6,}")
_BLANK_LINES = re.compile(r"\n\s*\n")
_GAPS = re.compile(f"{re.escape(GAP)}|{re.escape(MASK)}|\n")
_SHORTEST_CLIP_WITH_END = 240
_LONGEST_WORD = 20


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

    def quote(self, words: str, chars: int | None = None) -> Quote:
        """`words` must be masked already. Unless they are the user's, they lose each tag that claims authority."""
        if self.voice is not Voice.USER:
            words = without_authority(words)
        return Quote(clip(words, chars or len(words)), self.voice, self.message, self.pointer)

    def contains(self, quotation: str) -> bool:
        """Every piece of the quotation is in the original, in order."""
        pieces = [one_line(piece) for piece in _GAPS.split(quotation)]
        return any(_holds_in_order(one_line(reading), pieces) for reading in self._readings())

    def _readings(self) -> Iterator[str]:
        """The original, then the same without the keys, escapes and colours that a client or a program added."""
        yield self.original
        if isinstance(self.part, Call):
            yield plain_text(self.part)
        elif isinstance(self.part, Result):
            yield "\n".join(output_of(CallKind.COMMAND, self.part).lines)
            yield plain_text(Call("", "", arguments=self.original))


def _holds_in_order(text: str, pieces: Iterable[str]) -> bool:
    at = 0
    for piece in pieces:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return True


class Source:
    def __init__(self, messages: Sequence[Message], masked: bool = True, git_branch: str = "") -> None:
        self.messages = messages
        self.masked = masked
        self.git_branch = git_branch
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
                hidden = set(_WORD.findall(passage.text)).difference(_WORD.findall(text))
                self._secrets.update(filter(_mixes_letters_and_digits, hidden))
        self.passages = [
            replace(passage, text=self._mask_known(text)) for passage, text in zip(self.passages, texts, strict=True)
        ]

    def _mask_known(self, text: str) -> str:
        if not self._secrets or self._secrets.isdisjoint(_WORD.findall(text)):
            return text
        return _WORD.sub(lambda word: MASK if word[0] in self._secrets else word[0], text)

    def mask(self, text: str) -> str:
        return self._mask_known(mask_secrets(text)) if self.masked else text

    def mask_lines(self, lines: Iterable[str], masked_whole: str) -> list[str]:
        """Some lines of a text, less those that only the whole text shows to be secret, as a private key's are."""
        return [line for line in map(self.mask, lines) if line in masked_whole]

    def spoken(self, *voices: Voice) -> list[Passage]:
        return [passage for passage in self.passages if passage.voice in voices and passage.text]

    @cached_property
    def index(self) -> str:
        """A table of contents, through which a single pointer reaches the whole conversation."""
        return "\n".join(_index_line(passage) for passage in self.passages if passage.original)

    def texts(self) -> dict[Pointer, str]:
        """The exact, unmasked text behind every pointer in a capsule of this conversation or in its index."""
        return {each.pointer: each.original for each in self.passages} | {pointer_to(self.index): self.index}


def _mixes_letters_and_digits(word: str) -> bool:
    return any(map(str.isdigit, word)) and any(map(str.isalpha, word))


def _index_line(passage: Passage) -> str:
    speaker = passage.part.name if isinstance(passage.part, Call) else passage.voice
    opening = one_line(passage.text[:300])[:100]
    return f"{passage.message} {speaker} {passage.pointer} {opening}"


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


def without_blank_lines(text: str) -> str:
    return _BLANK_LINES.sub("\n", text.strip())


def clip(text: str, chars: int) -> str:
    """At most about `chars` characters. A long text keeps its end too, which is where people put their request."""
    text = text.strip()
    if len(text) <= chars:
        return text
    end_chars = chars // 3 if chars >= _SHORTEST_CLIP_WITH_END else 0
    start = text[: chars - end_chars - len(GAP) - 1]
    end = text[len(text) - end_chars :]
    if " " in start[-_LONGEST_WORD:]:
        start = start[: start.rfind(" ")]
    if " " in end[:_LONGEST_WORD]:
        end = end[end.find(" ") :]
    for mark in (MASK, GAP):  # Half a mark would read as the source's own words.
        for size in range(1, len(mark)):
            start = start.removesuffix(mark[:size])
            end = end.removeprefix(mark[-size:])
    return f"{start.rstrip()} {GAP} {end.strip()}".strip()
