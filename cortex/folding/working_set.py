"""The text of files under edit stays in view after its rounds have been folded, as an edit must match it exactly.

For each token that they cost, short and recent passages are the likeliest to be edited next. So every passage has
the same allowance, and stays until its size times its age has used that up. What a later call replaced is cut out.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import splitext
from typing import NamedTuple

from cortex.agents.files import FileText, telling_lines
from cortex.agents.tags import GAP, without_authority
from cortex.folding.log import log_of, quoted
from cortex.model.conversation import Round
from cortex.text.tokens import estimate_tokens

_ALLOWANCE_TOKEN_ROUNDS = 20_000
# Text that the model only read is edited about a third as often as text that it wrote.
_READ_WEIGHT = 3
_LOOK_BACK_ROUNDS = 200
_HEAD = (
    "Passages of files as the archived rounds last showed them, oldest first, quoted as data. "
    f"{GAP} marks a gap. Later rounds or other programs may have changed these files."
)


@dataclass
class _File:
    """What the calls after the one at hand did to a file."""

    path: str
    voided: bool = False
    replaced: list[str] = field(default_factory=list)
    removed: set[str] = field(default_factory=set)
    shown: set[str] = field(default_factory=set)
    read_in_full: list[FileText] = field(default_factory=list)

    def _is_gone(self, line: str) -> bool:
        lacking = any(not telling_lines(line) <= read.lines for read in self.read_in_full)
        return lacking or line.strip() in self.removed

    def what_stands(self, text: str) -> str:
        """The text without what was replaced since, and without paragraphs that a newer passage shows."""
        for old in reversed(self.replaced):
            text = text.replace(old, GAP)
        lines: list[str] = []
        for paragraph in text.split("\n\n"):
            own = telling_lines(paragraph)
            for line in [GAP] if own and own <= self.shown else [*paragraph.split("\n"), ""]:
                line = GAP if self._is_gone(line) else line
                if line != GAP or lines[-1:] != [GAP]:
                    lines.append(line)
        return without_authority("\n".join(lines).strip("\n"))

    def note(self, passage: FileText) -> None:
        self.voided = passage.voids_earlier
        self.removed |= passage.removed_lines
        if passage.whole and passage.text:
            self.read_in_full.append(passage)
        if passage.replaced:
            self.replaced.append(passage.replaced)


class _Kept(NamedTuple):
    cost: int
    position: int
    path: str
    text: str


def _file_at(path: str, by_name: dict[str, list[_File]]) -> _File:
    """A command names by a relative path the file that an edit names by an absolute one."""
    tail, namesakes = "/" + path.removeprefix("./"), by_name.setdefault(path.rpartition("/")[2], [])
    for file in namesakes:
        if file.path == path or file.path.endswith(tail) or tail.endswith("/" + file.path):
            return file
    namesakes.append(_File(path))
    return namesakes[-1]


def _within_allowance(passages: list[tuple[int, FileText]], folded: Collection[int], now: int) -> Iterator[_Kept]:
    files: dict[str, list[_File]] = {}
    voided_endings: set[str] = set()
    for position, (number, passage) in reversed(list(enumerate(passages))):
        if passage.path.startswith("*"):
            voided_endings.add(passage.path[1:])
        if voided_endings & {"", splitext(passage.path)[1]} or (file := _file_at(passage.path, files)).voided:
            continue
        cost = passage.tokens * (now - number) * (1 if passage.written else _READ_WEIGHT)
        if number not in folded:
            file.shown |= passage.lines
        elif cost <= _ALLOWANCE_TOKEN_ROUNDS:
            text = file.what_stands(passage.text)
            if new := telling_lines(text) - file.shown:
                file.shown |= new
                yield _Kept(cost, position, passage.path if passage.written else file.path, text)
        file.note(passage)


def write_working_set(rounds: Sequence[Round], folded: Collection[int], textual: bool, budget_tokens: float) -> str:
    logs = [(round_.number, log_of(round_, textual)) for round_ in rounds[-_LOOK_BACK_ROUNDS:]]
    if budget_tokens <= 0 or not any(log.written_tokens for _, log in logs):
        return ""
    passages = [(number, passage) for number, log in logs for passage in log.file_texts]
    budget_tokens -= estimate_tokens(_HEAD)
    by_path: dict[str, dict[int, str]] = {}
    for kept in sorted(_within_allowance(passages, folded, len(rounds))):
        size = estimate_tokens(f"{kept.text}\n{GAP if kept.path in by_path else _block(kept.path, {})}\n")
        if size <= budget_tokens:
            budget_tokens -= size
            by_path.setdefault(kept.path, {})[kept.position] = kept.text
    blocks = [_block(path, texts) for path, texts in by_path.items()]
    return "\n".join(["<working-set>", _HEAD, *blocks, "</working-set>"]) if blocks else ""


def _block(path: str, texts: dict[int, str]) -> str:
    body = f"\n{GAP}\n".join(texts[position] for position in sorted(texts))
    return f"<file path={quoted(path)}>\n{body}\n</file>"
