"""What a turn asks of its driver, and what the driver tells it."""

from collections.abc import Generator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from cortex.model.prompt import Reply
from gateway.ledger.rows import UpstreamRound
from gateway.wire.jsonio import Json


@dataclass(frozen=True, slots=True)
class Answered:
    """A reply in the request's format, as it would be unstreamed."""

    body: Json
    streamed_text: str = ""
    """What the client has already got of its text. That cannot be taken back."""
    reply: Reply | None = None
    """The body as the wire reads it, if the driver has had to read it."""


@dataclass(frozen=True, slots=True, eq=False)
class Rejected:
    status: int
    """For an error that came under HTTP 200, the status that it stands for."""
    error: str
    """The body of the error, as text."""
    shown: Json | None = None
    """What the client has got of the stream that this error ended, as a reply. The next round goes on from it."""
    is_late: bool = False
    """The model had begun to answer, so the request itself was accepted."""


Outcome = Answered | Rejected


@dataclass(frozen=True, slots=True)
class Send:
    """Send a request upstream, and give the turn its outcome."""

    body: bytes | None
    """None: the client's own bytes."""
    call: UpstreamRound
    is_aside: bool = False
    """The reply may be thrown away, so none of it goes to the client yet."""


@dataclass(frozen=True, slots=True)
class Finish:
    """Give the client its reply."""

    body: Json | None
    """None: the upstream's own bytes."""


@dataclass(frozen=True, slots=True)
class Fail:
    """Give the client this error of the upstream's."""

    rejection: Rejected


class Lane(Enum):
    """Slow work waits only for work in its own lane."""

    SHARED = auto()
    IN_ORDER = auto()
    """Each piece waits for all earlier ones."""
    SEARCH = auto()
    """Searches take processor time, and must not fill the threads that every request needs."""


@dataclass(frozen=True, slots=True)
class Slow:
    """What comes next takes long or waits for a database, so it does not belong on an event loop."""

    lane: Lane = Lane.SHARED


Step = Send | Finish | Fail
SLOW = Slow()

Value = TypeVar("Value")
Stage = Generator[Send | Slow, Outcome | None, Value]
"""Part of a turn. It yields each request to send, gets the outcome back, and ends with a value."""
