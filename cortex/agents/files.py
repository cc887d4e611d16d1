"""What a call shows of a file, and what it changes there. Calls are known by their shape, not by their tool's name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cortex.agents.calls import (
    ALTERS_FILE,
    PATCHED_FILE,
    PATH_KEYS,
    READS_FILE,
    arguments_of,
    command_argument,
    patch_of,
    path_of,
)
from cortex.model.conversation import Call
from cortex.text.tokens import estimate_tokens

_OLD_KEY = re.compile(r"old_?(str|text)")
_NEW_KEY = re.compile(r"new_?(str|text)")
_CONTENT_KEYS = ("content", "file_text")
_HUNK = re.compile(r"^(?:@@|\*\*\* ).*\n?", re.MULTILINE)
_PRINTS_FILE = re.compile(r"(?:cd \S+ && )?(?:cat|nl|head|tail|sed -n)\b[^;&<>\n]*")
_PATH = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.[A-Za-z]\w{0,7}\b")
_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|→|[:|] )", re.MULTILINE)
_ALTERING_COMMAND = re.compile(
    r"(?:\b(?:(?:sed|perl)(?: -\w{1,9}){0,4} (?:-\w{0,9}i\w{0,9}|--in-place)"
    r"|git (?:checkout|restore)|mv|cp|rm|tee|format|\w{0,9}fmt)|--write|--fix)\b"
    r"""(?:'[^'\n]*+'|"[^"\n]*+"|[^;&|\n])*+|(?<![\d&=-])>>? *\S+"""
)
_ALTERS_TREE = re.compile(r"\bgit (?:reset --hard|(?:checkout|restore)(?: HEAD)?(?: --)? \.(?![\w./]))")
_WILDCARD = re.compile(r"\*\.[A-Za-z]\w{0,7}\b")
_REFUSED = re.compile(
    r"(?<![\w/.-])(?:error|failed|could not|not found|no replacement|not been read"
    r"|denied|rejected|blocked|aborted|cancell?ed|interrupted|skipped)(?![\w/]|\.\w)|_error>",
    re.IGNORECASE,
)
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

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)

    @cached_property
    def lines(self) -> set[str]:
        return telling_lines(self.text)

    @cached_property
    def removed_lines(self) -> set[str]:
        return telling_lines(self.replaced) - self.lines if self.replaced else set()


def _patched(patch: str) -> Iterator[FileText]:
    pieces = PATCHED_FILE.split(patch)
    for action, path, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if action != "Update" or body.startswith("*** Move to:"):
            yield FileText(path, "", voids_earlier=True)
        for hunk in filter(None, _HUNK.split(body)):
            lines = hunk.splitlines()
            old, new = ("\n".join(line[1:] for line in lines if line[:1] in signs) for signs in (" -", " +"))
            yield FileText(path, new, old, written=True)


def _without_numbers(text: str) -> str:
    bare, numbered = _LINE_NUMBER.subn("", text)
    return bare if 2 * numbered > text.count("\n") else text


def _of_file_tool(action: str, path: str, fields: list[tuple[str, str]], output: str) -> list[FileText]:
    olds, news = ([value for key, value in fields if side.match(key)] for side in (_OLD_KEY, _NEW_KEY))
    if olds:
        return [FileText(path, new, old, written=True) for old, new in zip(olds, news or [""], strict=False)]
    if content := next((value for key, value in fields if key in _CONTENT_KEYS), None):
        return [FileText(path, content, written=True, voids_earlier=True)]
    if READS_FILE.search(action):
        whole = all(key in (*PATH_KEYS, "command") for key, _ in fields) and not is_stub(output)
        return [FileText(path, _without_numbers(output), whole=whole)]
    return [FileText(path, "", voids_earlier=True)] if ALTERS_FILE.search(action) else []


def _of_command(command: str, output: str) -> list[FileText]:
    if _ALTERS_TREE.search(command):
        return [FileText("*", "", voids_earlier=True)]
    if altering := " ".join(_ALTERING_COMMAND.findall(command)):
        paths = dict.fromkeys([*_PATH.findall(altering), *_WILDCARD.findall(altering)])
        return [FileText(path, "", voids_earlier=True) for path in (paths if len(paths) <= _MOST_PATHS else ["*"])]
    if _PRINTS_FILE.fullmatch(command) and len(found := _PATH.findall(command)) == 1:
        return [FileText(found[0], _without_numbers(output))]
    return []


def _intended(call: Call, output: str) -> list[FileText]:
    command = command_argument(call)
    if path := path_of(call):
        return _of_file_tool(command or call.name, path, arguments_of(call), output)
    if patch := patch_of(call):
        return list(_patched(patch))
    return _of_command(command, output)


def file_texts(call: Call, output: str, failed: bool) -> tuple[FileText, ...]:
    """A call that failed may have done part of its work, so neither its old text nor its new one counts as known."""
    texts = _intended(call, output)
    if failed or (any(text.written for text in texts) and _REFUSED.search(output, 0, 200)):
        return tuple(replace(text, text="") for text in texts)
    return tuple(texts)
