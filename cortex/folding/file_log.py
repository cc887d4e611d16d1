"""The end of a packet: one line for each file that its rounds read or changed, and what the changes brought."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from archive.pointer import Pointer
from cortex.agents.actions import Action
from cortex.agents.calls import CallKind, path_of
from cortex.agents.changes import last_name, same_file
from cortex.agents.files import FileText, telling_lines
from cortex.folding.archived import records_arguments
from cortex.folding.quoting import clipped, quoted_lines
from cortex.model.conversation import Call
from cortex.model.memo import per_call
from cortex.text.tokens import estimate_tokens

_PATH_CHARS = 300
_ADDED_LINE_CHARS = 140
_LEAST_SAVED_CHARS = 12
_SMALL_EDIT_LINES = 2

_SEPARATOR = re.compile(r"[/\\]")
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:")
_DEFINITION = re.compile(
    r"(?:export |pub |async |public |private |static |default )*"
    r"(?:def|class|func|function|fn|type|interface|struct|enum|trait) |export const |#{2,4} \w"
    r"|(?:\w+ ){0,3}\w+\([^()]*\)(?::[^{]*)? \{$"
)
_COMMENT = re.compile(r"(?://+|#|/?\*+|\"\"\"|--) ?\S+(?: \S+){3}")


@dataclass(frozen=True, slots=True)
class _Edit:
    removed: tuple[str, ...]
    ranks: dict[str, int]
    """Of the new lines that say something."""


def _edit_of(text: FileText) -> _Edit:
    before, after = telling_lines(text.replaced), telling_lines(text.text)
    added = after - before
    ranks = {}
    comment_lines = 0
    for line in map(str.strip, text.text.split("\n")):
        comment_lines = comment_lines + 1 if _COMMENT.match(line) else 0
        if line not in added:
            continue
        if _DEFINITION.match(line):
            ranks[line] = 0
        elif comment_lines:
            ranks[line] = comment_lines
        elif len(added) <= _SMALL_EDIT_LINES:
            ranks[line] = 1
    return _Edit(tuple(before - after), ranks)


@per_call
def _known_edits(_: Call) -> dict[FileText, _Edit]:
    return {}


def edits_of(action: Action) -> list[tuple[FileText, _Edit]]:
    """Each is worked out once."""
    if action.kind is not CallKind.EDIT:
        return []
    known = _known_edits(action.call)
    known |= {text: _edit_of(text) for text in action.file_texts if text not in known}
    return [(text, known[text]) for text in action.file_texts]


@dataclass
class LoggedFile:
    path: str
    reads: list[Pointer] = field(default_factory=list)
    changes: list[Pointer] = field(default_factory=list)
    is_deleted: bool = False
    added: dict[str, int] = field(default_factory=dict)
    """Lines that were written and not replaced since, each with its rank: the lowest says most."""

    def note_edit(self, edit: _Edit) -> None:
        for line in edit.removed:
            self.added.pop(line, None)
        self.added |= edit.ranks

    def telling_additions(self, tokens: int) -> list[str]:
        kept = set()
        for line in sorted(self.added, key=self.added.__getitem__):
            tokens -= estimate_tokens(line[:_ADDED_LINE_CHARS])
            if tokens < 0:
                break
            kept.add(line)
        return [line for line in self.added if line in kept]


def read_path(action: Action) -> str:
    """The file that the call showed, if showing it is all that the call did."""
    if action.kind is CallKind.READ:
        return path_of(action.call)
    if action.kind is not CallKind.SEARCH or not records_arguments(action.call):
        return ""
    return next((text.path for text in action.file_texts if text.text), "")


def logged_files(calls: Iterable[tuple[Pointer, Action]]) -> list[LoggedFile]:
    by_name: dict[str, list[LoggedFile]] = {}

    def file_at(path: str) -> LoggedFile:
        namesakes = by_name.setdefault(last_name(path), [])
        file = next((file for file in namesakes if same_file(file.path, path)), None)
        if file is None:
            namesakes.append(file := LoggedFile(path))
        return file

    for pointer, action in calls:
        if action.failed:
            continue
        if path := read_path(action):
            file_at(path).reads.append(pointer)
        # A command has a line of its own, which says what it did to files.
        for change in action.changes if action.kind is CallKind.EDIT else ():
            file = file_at(change.path)
            file.changes.append(pointer)
            file.is_deleted = change.deletes
        for text, edit in edits_of(action):
            file = file_at(text.path)
            if text.voids_earlier:
                file.added.clear()
            file.note_edit(edit)
    return [file for namesakes in by_name.values() for file in namesakes if file.reads or file.changes]


def shared_folder(paths: Sequence[str]) -> str:
    """The folder that saves most by being written once."""
    counts = Counter(path[: end.end()] for path in paths for end in _SEPARATOR.finditer(path, 0, _PATH_CHARS))
    savings = {folder: len(folder) * (count - 1) for folder, count in counts.items()}
    best = max(savings, key=savings.__getitem__, default="")
    return best if savings.get(best, 0) >= _LEAST_SAVED_CHARS else ""


def _name(file: LoggedFile, folder: str) -> str:
    return clipped(file.path.removeprefix(folder), _PATH_CHARS)


def _line(file: LoggedFile, folder: str, with_pointers: bool) -> str:
    """It opens with the id of the last change, or else of the last read."""
    verb = "read"
    if file.changes:
        verb = "deleted" if file.is_deleted else "edited"
    line = f"{verb} {_name(file, folder)}"
    if not with_pointers:
        return line
    return f"{(file.changes or file.reads)[-1]} {line}"


def write_file_log(calls: Iterable[tuple[Pointer, Action]], with_pointers: bool, added_tokens: int) -> list[str]:
    """`added_tokens` is the allowance of each file for its new definitions, comments and one-line changes."""
    files = logged_files(calls)
    folder = shared_folder([file.path for file in files if _ABSOLUTE.match(file.path)])
    inside = [file for file in files if folder and file.path.startswith(folder)]
    outside = [file for file in files if not folder or not file.path.startswith(folder)]
    lines = []
    for heading, group in (
        (f"Files of all these rounds, in {clipped(folder, _PATH_CHARS)}", inside),
        ("Other files" if inside else "Files of all these rounds", outside),
    ):
        if group:
            note = ", with some of the lines that you wrote" if any(file.added for file in group) else ""
            lines.append(f"{heading}{note}:")
        if not with_pointers and (read := [_name(file, folder) for file in group if not file.changes]):
            lines.append(f"read {', '.join(read)}")
            group = [file for file in group if file.changes]
        for file in group:
            lines.append(_line(file, folder, with_pointers))
            lines += quoted_lines(file.telling_additions(added_tokens), _ADDED_LINE_CHARS)
    return lines
