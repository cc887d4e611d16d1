"""What a search looks through: texts that know where they are from."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from cortex.agents.changes import same_file
from cortex.recall.units import Span


class Moment(NamedTuple):
    round: int
    """Counted from 1, as packets do."""
    call: int = 0
    """Its place among the round's calls."""


@dataclass(frozen=True, slots=True)
class Edit:
    """Where the two sides of an edit stand in the archived text."""

    old: Span
    new: Span

    @property
    def span(self) -> Span:
        return Span(min(self.old.start, self.new.start), max(self.old.end, self.new.end))


@dataclass(frozen=True, slots=True)
class SearchedText:
    pointer: str
    """Empty for a text that is not archived under an id of its own, such as a short remark."""
    text: str
    origin: str = ""
    """The tool and its target, or whose words these are."""
    moment: Moment | None = None
    """None for a text from another conversation."""
    is_said: bool = False
    """It is a message or reasoning, and not what a call wrote or got."""
    paths: tuple[str, ...] = ()
    """The files that it shows."""
    edits: tuple[Edit, ...] = ()
    result_at: int = 0
    """Where the result begins, if the call's arguments stand before it and only ask for it."""


@dataclass(frozen=True, slots=True)
class Change:
    moment: Moment
    path: str
    """It may be a pattern, such as `*.py`."""
    is_certain: bool

    def touches(self, paths: Sequence[str]) -> bool:
        if self.path.startswith("*"):
            return any(fnmatchcase(path, self.path) for path in paths)
        return any(same_file(path, self.path) for path in paths)


@dataclass(frozen=True)
class Corpus:
    texts: Sequence[SearchedText]
    """In the order of the conversation."""
    changes: Sequence[Change] = ()
    """The last certain change to each path, and the last possible one."""
    in_view: str = ""
    """What the prompt shows of the texts anyway."""

    def later_change(self, text: SearchedText) -> Change | None:
        """The last change, after this text, to a file that it shows. A certain one goes before a possible one."""
        if not (text.paths and text.moment):
            return None
        later = [change for change in self.changes if change.moment > text.moment and change.touches(text.paths)]
        return max(later, key=lambda change: (change.is_certain, change.moment), default=None)
