"""What a detector is given, and what it gives back."""

from dataclasses import dataclass

from cortex.check.markdown import Markdown


@dataclass(frozen=True)
class DraftText(Markdown):
    task: str
    source: str
    """The task and whatever else the author was given."""


@dataclass(frozen=True, slots=True)
class Evidence:
    start: int
    end: int
    detail: str

    def moved(self, by: int) -> "Evidence":
        return Evidence(self.start + by, self.end + by, self.detail)
