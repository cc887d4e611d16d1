"""The state of a conversation as typed records. A record says nothing that its quotations do not support."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from archive.pointer import Pointer, sha256


class CapsuleError(Exception):
    """A capsule cannot be read or made as asked."""


class Kind(StrEnum):
    GOAL = "goal"
    BACKGROUND = "background"
    CONSTRAINT = "constraint"
    PREFERENCE = "preference"
    CORRECTION = "correction"
    REQUEST = "request"
    DECISION = "decision"
    FINDING = "finding"
    DEAD_END = "dead_end"
    FAILURE = "failure"
    FILE = "file"
    PROGRESS = "progress"
    TODO = "todo"
    QUESTION = "question"
    NEXT = "next_action"


NARRATIVE = (Kind.GOAL, Kind.BACKGROUND, Kind.REQUEST, Kind.PROGRESS, Kind.NEXT)
"""Excerpts of whole messages, which grow and shrink with the budget."""


class Status(StrEnum):
    ACTIVE = "ACTIVE"
    STARTED = "STARTED"
    DONE = "DONE"
    SUPERSEDED = "SUPERSEDED"
    DELETED = "DELETED"


class Exactness(StrEnum):
    EXACT = "EXACT"
    """The wording matters, and is the source's own."""
    SEMANTIC = "SEMANTIC"
    """The meaning matters. It is somebody's claim, or a model's rewording."""
    REGENERABLE = "REGENERABLE"
    """Reading the file or running the command gives its present state."""
    DISPOSABLE = "DISPOSABLE"
    """It no longer holds, and only explains the past."""


class Voice(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    CALL = "call"
    OUTPUT = "output"
    OTHER = "other"


@dataclass(frozen=True)
class Quote:
    text: str
    voice: Voice
    message: int
    """Its number in the transcript, from 1."""
    pointer: Pointer
    """The whole text that it was taken from."""


@dataclass(frozen=True)
class Record:
    kind: Kind
    quotes: tuple[Quote, ...]
    """What the record is about, then its reason or outcome where the source gives one."""
    exactness: Exactness
    status: Status = Status.ACTIVE
    mandatory: bool = False
    summary: str = ""
    """Words that are not the source's: a model's, or a goal given by hand."""
    superseded_by: str | None = None

    @property
    def text(self) -> str:
        return self.summary or self.quotes[0].text

    @property
    def message(self) -> int:
        return self.quotes[0].message if self.quotes else 0

    @cached_property
    def id(self) -> str:
        """The same for the same statement in every capsule, whatever becomes of it."""
        subject = self.quotes[0].pointer if self.kind in NARRATIVE and self.quotes else self.text
        return f"{self.kind}-{sha256(subject)[:5].hex()}"


@dataclass(frozen=True)
class State:
    records: tuple[Record, ...]
    """In the order of the conversation."""
    names: tuple[str, ...]
    """The likeliest to be needed come first."""
    notes: tuple[str, ...] = ()
    """What the extraction knows that it missed."""
