"""A log as a tree of steps. Branches share their start, so each request's history costs one reference."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace

from cortex.model.conversation import Message, Result

_CLEARED = "[Old tool result content cleared]"  # The words of both Claude Code and opencode.


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """A message, a compaction, or with neither a place that later steps can hang on."""

    parent: Step | None = None
    message: Message | None = None
    replacement: tuple[Message, ...] | None = None
    """From here on, the client sent these in place of everything earlier."""

    def then(self, message: Message | None = None) -> Step:
        return Step(self, message)

    def compacted_to(self, history: Iterable[Message]) -> Step:
        return Step(self, replacement=tuple(history))

    def with_results_cleared(self, call_ids: Container[str]) -> Step:
        """The client went on with a stub in place of each of these results."""
        return self.compacted_to(_cleared(message, call_ids) for message in self.history())

    def back_to_root(self) -> Iterator[Step]:
        step: Step | None = self
        while step:
            yield step
            step = step.parent

    def branch(self) -> list[Step]:
        """From the root down to this step."""
        return list(self.back_to_root())[::-1]

    def history(self) -> tuple[Message, ...]:
        """What a request made at this point carried."""
        newest_first: list[Message] = []
        for step in self.back_to_root():
            if step.replacement is not None:
                newest_first += reversed(step.replacement)
                break
            if step.message:
                newest_first.append(step.message)
        return tuple(reversed(newest_first))

    def added_since(self, earlier: Step) -> tuple[Message, ...] | None:
        """How this history extends that of an earlier step, or None if it does not."""
        newest_first: list[Message] = []
        for step in self.back_to_root():
            if step is earlier:
                return tuple(reversed(newest_first))
            if step.replacement is not None:
                break
            if step.message:
                newest_first.append(step.message)
        return None

    def messages_from(self, first: Step | None) -> list[Message]:
        """The messages from `first` down to this step, or none if `first` is not on its branch."""
        newest_first: list[Message] = []
        for step in self.back_to_root():
            if step.message:
                newest_first.append(step.message)
            if step is first:
                return newest_first[::-1]
        return []

    def last_message(self) -> Message | None:
        for step in self.back_to_root():
            if step.replacement:
                return step.replacement[-1]
            if step.message:
                return step.message
        return None

    def time(self) -> float | None:
        """A client sends its request as soon as it has the last message of it."""
        message = self.last_message()
        return message.time if message else None


def _cleared(message: Message, call_ids: Container[str]) -> Message:
    parts = tuple(
        Result(part.call_id, _CLEARED) if isinstance(part, Result) and part.call_id in call_ids else part
        for part in message.parts
    )
    return message if parts == message.parts else replace(message, parts=parts)
