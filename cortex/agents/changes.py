"""Which files a call wrote or deleted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cortex.agents.calls import PATCHED_FILE, CallKind, command_argument, command_of, patch_of, path_of
from cortex.model.conversation import Call

_FILE = r"[\w./~-]+\.\w+"
_SHELL_WRITE = re.compile(
    rf"(?:\b(?:cat|echo|printf)\b[^\n>|;&]{{0,300}} >>? ?|\btee (?:-a )?|^create )({_FILE})"
    rf"|\b(?:sed|perl)(?: -\w{{1,9}}){{0,4}} -\w{{0,9}}i\w{{0,9}}\b[^\n]{{0,500}}['\"] ({_FILE})"
)
_SHELL_REMOVE = re.compile(r"(?:^|&& |; )(?:git )?rm ([^\n;&|]+)")
_SHELL_MOVE = re.compile(rf"(?:^|&& |; )(?:git )?mv ({_FILE}) ({_FILE})")
_EDITED_IN_VIEWER = re.compile(r"\[File: (\S+) ")


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    """As the call spells it: a command gives it from its own folder, and a tool usually in full."""
    deletes: bool = False


def last_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def same_file(one: str, other: str) -> bool:
    """A command names by a relative path the file that an edit names by an absolute one."""
    if one == other:
        return True
    one, other = ("/" + path.replace("\\", "/").removeprefix("./").removeprefix("/") for path in (one, other))
    return one.endswith(other) or other.endswith(one)


def _of_command(command: str, output: str) -> Iterator[FileChange]:
    first_line = command.partition("\n")[0]  # Later lines are often a file's content.
    for found in _SHELL_WRITE.finditer(first_line):
        yield FileChange(found[1] or found[2])
    for words in _SHELL_REMOVE.findall(first_line):
        yield from (FileChange(word, deletes=True) for word in words.split() if not word.startswith("-"))
    for old, new in _SHELL_MOVE.findall(first_line):
        yield FileChange(old, deletes=True)
        yield FileChange(new)
    if first_line.startswith("edit ") and (shown := _EDITED_IN_VIEWER.match(output)):
        yield FileChange(shown[1])


def changes_of(kind: CallKind, call: Call, output: str) -> list[FileChange]:
    """What the call does if it works. What a script or a build does to files cannot be seen."""
    if kind is not CallKind.EDIT:
        return list(_of_command(command_of(call), output))
    if path := path_of(call):
        return [FileChange(path, deletes="delete" in (command_argument(call) or call.name).lower())]
    return [FileChange(path, deletes=verb == "Delete") for verb, path in PATCHED_FILE.findall(patch_of(call))]
