"""What a conversation has shown of one file, with its later edits applied. A line that is in doubt is forgotten."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct

from cortex.agents.files import FileText, telling_lines


class Line(Struct, gc=False):
    text: str
    number: int | None
    follows: bool
    """In the file, it stands directly after the line that is known before it."""
    edit: FileText | None = None
    """The one that made it what it is."""


def _lines_of(text: str, first_line: int | None, follows: bool = False, edit: FileText | None = None) -> list[Line]:
    return [
        Line(line, None if first_line is None else first_line + at, follows or at > 0, edit)
        for at, line in enumerate(text.split("\n"))
    ]


class _Index:
    def __init__(self, lines: list[Line]) -> None:
        self.stripped = [line.text.strip() for line in lines]
        self.counts = Counter(self.stripped)
        self.places = {text: at for at, text in enumerate(self.stripped)}


@dataclass
class KnownFile:
    lines: list[Line] = field(default_factory=list)
    """In the file's order where that is known, and otherwise in the order in which they were shown."""
    _index: _Index | None = None
    """Of the lines as they are now, once a text has been looked for."""

    def apply(self, text: FileText) -> None:
        self._apply(text)
        self._index = None

    def _apply(self, text: FileText) -> None:
        if text.voids_earlier or text.whole:
            self.lines = _lines_of(text.text, text.first_line) if text.text else []
        elif text.written:
            self._edit(text)
        elif text.text and text.first_line is not None:
            self._read_at(text.first_line, text.text)
        elif text.text and text.text not in self._joined():
            self._replace(self.places_of(text.text), _lines_of(text.text, None))

    def places_of(self, text: str) -> set[int]:
        """Where the lines of a text stand now: those that occur once in the file, and their neighbours."""
        index = self._index = self._index or _Index(self.lines)
        stripped, wanted = index.stripped, set(map(str.strip, text.split("\n")))
        anchors = sorted([index.places[line] for line in telling_lines(text) if index.counts.get(line) == 1])
        places: set[int] = set()
        for anchor in anchors:
            if anchor in places:
                continue
            first = last = anchor
            while first > 0 and self.lines[first].follows and stripped[first - 1] in wanted:
                first -= 1
            while last + 1 < len(stripped) and self.lines[last + 1].follows and stripped[last + 1] in wanted:
                last += 1
            places.update(range(first, last + 1))
        return places

    def _joined(self) -> str:
        return "\n".join([line.text for line in self.lines])

    def _replace(self, places: set[int], new: list[Line], position: int | None = None) -> None:
        """Forget the lines at these places. The new ones go to `position`, the first of the places, or the end."""
        position = min(places, default=len(self.lines)) if position is None else position
        for at in [*(place + 1 for place in places), *([position] if new else [])]:
            if at < len(self.lines):
                self.lines[at].follows = False
        before = [line for at, line in enumerate(self.lines[:position]) if at not in places]
        after = [line for at, line in enumerate(self.lines[position:], position) if at not in places]
        self.lines = [*before, *new, *after]

    def _forget_numbers(self, start: int = 0) -> None:
        for line in self.lines[start:]:
            line.number = None

    def _read_at(self, first_line: int, text: str) -> None:
        new = _lines_of(text, first_line)
        by_number = {line.number: line.text for line in new}
        covered = {at for at, line in enumerate(self.lines) if line.number in by_number}
        later = (at for at, line in enumerate(self.lines) if line.number is not None and line.number >= first_line)
        position = next(later, None)
        if any(self.lines[at].text != by_number[self.lines[at].number] for at in covered):
            self._forget_numbers()  # Something that the conversation does not show has changed the file.
        unnumbered = {at for at, line in enumerate(self.lines) if line.number is None}
        repeated = unnumbered and unnumbered & self.places_of(text)
        self._replace(covered | repeated, new, position)
        for before, line in zip(self.lines, self.lines[1:], strict=False):
            if before.number is not None and line.number == before.number + 1:
                line.follows = True

    def _edit(self, edit: FileText) -> None:
        old, new = edit.replaced, edit.text
        known = self._joined()
        # An empty new text is also how a failed edit is told, so nothing is built on it.
        if old and new and known.count(old) == 1:
            start = known.index(old)
            first = known.count("\n", 0, start)
            last = first + old.count("\n")
            if all(line.follows for line in self.lines[first + 1 : last + 1]):
                self._edit_at(first, last, edit)
                return
        gone = telling_lines(old) - telling_lines(new)
        places = self.places_of(old) | {at for at, line in enumerate(self.lines) if line.text.strip() in gone}
        start = known.find(old) if old else -1
        first = counted = 0
        while start >= 0:
            first, counted = first + known.count("\n", counted, start), start
            places.update(range(first, first + old.count("\n") + 1))
            start = known.find(old, start + len(old))
        if old.count("\n") != new.count("\n") or not old or not new:
            self._forget_numbers()
        self._replace(places, _lines_of(new, None, edit=edit) if new else [])

    def _edit_at(self, first: int, last: int, edit: FileText) -> None:
        opening, replaced = self.lines[first], self.lines[first : last + 1]
        text = "\n".join(line.text for line in replaced).replace(edit.replaced, edit.text)
        edited = _lines_of(text, opening.number, opening.follows, edit)
        shift = len(edited) - len(replaced)
        if opening.number is None and shift:
            self._forget_numbers()
        for line in self.lines[last + 1 :]:
            if line.number is not None:
                line.number += shift
        self.lines[first : last + 1] = edited
