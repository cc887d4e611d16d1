"""The state of a conversation as typed records. A record says nothing that its quotations do not support."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from archive.pointer import Pointer, sha256


class CapsuleError(Exception):
    """A capsule cannot be read or made as asked."""


class Kind(StrEnum):
    GOAL = "goal"
    PLAN = "plan"
    FIRST_REQUEST = "first_request"
    GIT = "git"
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
    CHANGE = "change"
    """Some of the lines that were written to a file."""
    COMMIT = "commit"
    COMMAND = "command"
    PROGRESS = "progress"
    """An answer of the assistant."""
    REMARK = "remark"
    """What the assistant said while it worked."""
    REPORT = "report"
    """A sub-agent's answer."""
    TODO = "todo"
    QUESTION = "question"
    NEXT = "next_action"


DIALOGUE = (Kind.REQUEST, Kind.PROGRESS, Kind.REMARK)
EXCERPTS = (*DIALOGUE, Kind.GOAL, Kind.PLAN, Kind.FIRST_REQUEST, Kind.BACKGROUND, Kind.REPORT, Kind.COMMIT, Kind.NEXT)
"""The kinds whose text grows and shrinks with the budget."""


class Status(StrEnum):
    ACTIVE = "ACTIVE"
    STARTED = "STARTED"
    ANSWERED = "ANSWERED"
    """The assistant has ended a turn with an answer since. That does not say that the request was met."""
    DONE = "DONE"
    COMMITTED_SINCE = "COMMITTED_SINCE"
    """Of a failure. No run shows that it was mended, but the work went on to a commit."""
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
    """What the record is about, then its reason, its outcome or what it replies to, where the source gives one."""
    exactness: Exactness
    status: Status = Status.ACTIVE
    mandatory: bool = False
    summary: str = ""
    """Words that are not the source's: a model's, a goal given by hand, or what is known of git."""
    superseded_by: str | None = None

    @property
    def text(self) -> str:
        return self.summary or self.quotes[0].text

    @property
    def message(self) -> int:
        return self.quotes[0].message if self.quotes else 0

    @property
    def voice(self) -> Voice:
        return self.quotes[0].voice if self.quotes else Voice.OTHER

    @cached_property
    def id(self) -> str:
        """The same for the same statement in every capsule, whatever becomes of it."""
        subject = self.quotes[0].pointer if self.kind in EXCERPTS and self.quotes else self.text
        return f"{self.kind}-{sha256(subject)[:5].hex()}"


@dataclass(frozen=True)
class State:
    records: tuple[Record, ...]
    """In the order of the conversation."""
    notes: tuple[str, ...] = ()
    """What the extraction knows that it missed."""
