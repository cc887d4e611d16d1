"""What a call shows of a file, and what it changes there. Calls are known by their shape, not by their tool's name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from posixpath import join, normpath

from cortex.agents.calls import (
    ALTERS_FILE,
    PATCHED_FILE,
    PATH_KEYS,
    READS_FILE,
    argument,
    arguments_of,
    command_argument,
    command_of,
    patch_of,
    path_of,
    split_folder,
)
from cortex.model.cached import cached_property
from cortex.model.conversation import Call
from cortex.text.tokens import estimate_tokens

_OLD_KEY = re.compile(r"old_?(str|text)")
_NEW_KEY = re.compile(r"new_?(str|text)")
_CONTENT_KEYS = ("content", "file_text")
_HUNK = re.compile(r"^(?:@@|\*\*\* ).*\n?", re.MULTILINE)
_PRINTER = r"(?:cat|nl|head|tail|sed -n)\b[^;&|<>\n]*"
_PRINTS_FILE = re.compile(rf"{_PRINTER}(?:\| *{_PRINTER})*")
_PRINTS_FROM = re.compile(r"""(?:cat|head(?: -n)?(?: ?-?\d+)?|sed -n ['"]?(\d{1,9}),\d+p['"]?) \S+""")
_MORE_LINES = re.compile(r"(?<!\n)\n++\[(?:\d+ more lines|Showing lines)[^\n]*\]\s*\Z")
_TRUNCATED = re.compile(r"\d+ (?:tokens|chars|characters|lines) truncated")
_PATH = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.[A-Za-z]\w{0,7}\b")
_LINE_NUMBER = re.compile(r" *(\d{1,9})(?:\t|→| ?[:|](?: |$)|$)")
_ALTERING_COMMAND = re.compile(
    r"(?:\b(?:(?:sed|perl)(?: -\w{1,9}){0,4} (?:-\w{0,9}i\w{0,9}|--in-place)"
    r"|git (?:checkout|restore)|mv|cp|rm|tee|format|\w{0,9}fmt)|--write|--fix)\b"
    r"""(?:'[^'\n]*+'|"[^"\n]*+"|[^;&|\n])*+|(?<![\d&=-])>>? *\S+"""
)
_ALTERS_TREE = re.compile(
    r"\bgit (?:reset --hard|(?:checkout|restore)(?: HEAD)?(?: --)? \.(?![\w./])"
    r"|(?:rebase|merge|pull|cherry-pick)(?![\w-])(?![^;&|\n]*--autosquash)|(?:checkout|switch) \w[\w/-]*(?![\w./-]))"
)
_ADDS_TO_FILE = re.compile(r"append|insert", re.IGNORECASE)
_WILDCARD = re.compile(r"\*\.[A-Za-z]\w{0,7}\b")
_UNCHANGED = re.compile(
    r"unchanged since|not (?:changed|been modified) since|see the earlier|refer to th\w+ earlier", re.IGNORECASE
)
STUB_CHARS = 500
_TELLING_CHARS = 12
# A command that alters more files than this counts as altering all.
_MOST_PATHS = 100


def is_stub(text: str) -> bool:
    """A client's answer to reading a file again, which refers to the earlier result."""
    return len(text) < STUB_CHARS and bool(_UNCHANGED.search(text))


def telling_lines(text: str) -> set[str]:
    """Shorter lines, such as a closing brace, recur everywhere."""
    return {line for line in map(str.strip, text.split("\n")) if len(line) >= _TELLING_CHARS}


@dataclass(frozen=True)
class FileText:
    """Text that stood in a file once the call was done."""

    path: str
    """`*` stands for every file, and `*.py` for all of one kind."""
    text: str
    replaced: str = ""
    written: bool = False
    voids_earlier: bool = False
    """The file was written anew, or changed in a way that the call does not show."""
    whole: bool = False
    """The file was read from end to end."""
    first_line: int | None = None
    """Its number in the file, where that is known."""

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


def _patched(patch: str) -> Iterator[FileText]:
    pieces = PATCHED_FILE.split(patch)
    for action, path, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if action != "Update" or body.startswith("*** Move to:"):
            yield FileText(path, "", voids_earlier=True)
        for hunk in filter(None, _HUNK.split(body)):
            lines = hunk.splitlines()
            old = "\n".join(line[1:] for line in lines if not line.startswith("+"))
            new = "\n".join(line[1:] for line in lines if not line.startswith("-"))
            yield FileText(path, new, old, written=True, first_line=1 if action == "Add" else None)


def _read(path: str, output: str, first_line: int | None, whole: bool = False) -> FileText:
    """Where a tool numbers the lines of a file, those without a number are its own remarks."""
    if is_stub(output):
        return FileText(path, "")
    # A pattern that opens with no fixed word is tried at every character, so such a word is looked for first.
    text = _MORE_LINES.sub("", output) if output.rstrip().endswith("]") else output
    whole = whole and text == output
    lines = text.removesuffix("\n").split("\n")
    numbered = [found for found in map(_LINE_NUMBER.match, lines) if found]
    has_gap = " truncated" in text and bool(_TRUNCATED.search(text))
    if 2 * len(numbered) >= len(lines):
        lines = [found.string[found.end() :] for found in numbered]
        first_line = int(numbered[0][1])
        has_gap = int(numbered[-1][1]) != first_line + len(lines) - 1
    if has_gap:
        return FileText(path, "\n".join(lines))
    return FileText(path, "\n".join(lines), whole=whole, first_line=first_line)


def _of_file_tool(action: str, path: str, fields: list[tuple[str, str]], output: str) -> list[FileText]:
    olds = [value for key, value in fields if _OLD_KEY.match(key)]
    news = [value for key, value in fields if _NEW_KEY.match(key)]
    if olds:
        return [FileText(path, new, old, written=True) for old, new in zip(olds, news or [""], strict=False)]
    if content := next((value for key, value in fields if key in _CONTENT_KEYS), None):
        is_whole = not _ADDS_TO_FILE.search(action)
        return [FileText(path, content, written=True, voids_earlier=True, first_line=1 if is_whole else None)]
    if READS_FILE.search(action):
        whole = all(key in (*PATH_KEYS, "command") for key, _ in fields)
        return [_read(path, output, 1 if whole else None, whole)]
    return [FileText(path, "", voids_earlier=True)] if ALTERS_FILE.search(action) else []


def _of_command(command: str, workdir: str, output: str) -> list[FileText]:
    if _ALTERS_TREE.search(command):
        return [FileText("*", "", voids_earlier=True)]
    if altering := " ".join(_ALTERING_COMMAND.findall(command)):
        paths = dict.fromkeys([*_PATH.findall(altering), *_WILDCARD.findall(altering)])
        return [FileText(path, "", voids_earlier=True) for path in (paths if len(paths) <= _MOST_PATHS else ["*"])]
    folder, command = split_folder(command)
    if _PRINTS_FILE.fullmatch(command) and len(found := _PATH.findall(command)) == 1:
        start = _PRINTS_FROM.fullmatch(command)
        return [_read(normpath(join(workdir, folder, found[0])), output, int(start[1] or 1) if start else None)]
    return []


def _intended(call: Call, output: str) -> list[FileText]:
    command = command_argument(call)
    if path := path_of(call):
        return _of_file_tool(command or call.name, path, arguments_of(call), output)
    if patch := patch_of(call):
        return list(_patched(patch))
    return _of_command(command_of(call), argument(call, "workdir"), output)


def file_texts(call: Call, output: str, failed: bool) -> tuple[FileText, ...]:
    """A call that failed may have done part of its work, so neither its old text nor its new one counts as known."""
    texts = _intended(call, output)
    return tuple(replace(text, text="", whole=False) for text in texts) if failed else tuple(texts)
