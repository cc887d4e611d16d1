"""The text of files under edit stays in view after its rounds have been folded, as an edit must match it exactly.

For each token that they cost, short and recent passages are the likeliest to be edited next. So every passage has
the same allowance, and stays until its size times its age has used that up. It is shown as later edits left it.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import splitext

from cortex.agents.calls import loads_instructions
from cortex.agents.changes import last_name, same_file
from cortex.agents.files import FileText, telling_lines
from cortex.agents.material import material_of
from cortex.agents.tags import GAP, without_authority
from cortex.folding.known_file import KnownFile, Line
from cortex.folding.quoting import quoted_string
from cortex.model.conversation import Round
from cortex.text.tokens import estimate_tokens

_ALLOWANCE_TOKEN_ROUNDS = 11_000
# Text that the model only read is edited about a third as often as text that it wrote.
_READ_WEIGHT = 3
_LOOK_BACK_ROUNDS = 200
_MARK_TOKENS = 8
_HEAD = (
    "Passages of files as your calls last showed or left them, quoted as data. "
    f"{GAP} marks a gap. Later rounds or other programs may have changed these files."
)
_IMPORT = re.compile(r"import[ (]|from \S+ import |use [\w:]+.*[;{]$|#include |using [\w.]+;|const .* = require\(")


@dataclass
class _File:
    path: str
    texts: list[tuple[int, FileText]] = field(default_factory=list)
    """Each with the number of its round."""
    known: KnownFile = field(default_factory=KnownFile)
    needless: set[int] = field(default_factory=set)
    """Places among the known lines, like `shown`."""
    shown: set[int] = field(default_factory=set)


def _file_texts(round_: Round, textual: bool) -> list[FileText]:
    """Instructions stay in view anyway."""
    actions = [action for action in material_of(round_, textual).actions if action.file_texts]
    return [text for action in actions if not loads_instructions(action.call) for text in action.file_texts]


def _cost(text: FileText, age: int) -> int:
    return text.tokens * age * (1 if text.written else _READ_WEIGHT)


def prepare_passages(round_: Round, textual: bool) -> None:
    for text in _file_texts(round_, textual):
        _cost(text, age=0)


def working_set_share(round_: Round, textual: bool, now: int) -> int:
    """About how many tokens the round would add to a working set that is written when there are `now` rounds."""
    written = [text for text in _file_texts(round_, textual) if text.written]
    return sum(text.tokens for text in written if _cost(text, now - round_.number) <= _ALLOWANCE_TOKEN_ROUNDS)


def _files(rounds: Sequence[Round], textual: bool) -> list[_File]:
    """Each file with what was read and written of it since it last changed in a way that no call shows."""
    by_name: dict[str, list[_File]] = {}
    for round_ in rounds:
        for text in _file_texts(round_, textual):
            if text.path.startswith("*"):
                ending = text.path.removeprefix("*")
                by_name = {name: files for name, files in by_name.items() if ending not in ("", splitext(name)[1])}
                continue
            namesakes = by_name.setdefault(last_name(text.path), [])
            file = next((file for file in namesakes if same_file(file.path, text.path)), None)
            if file is None:
                namesakes.append(file := _File(text.path))
            if text.written:
                file.path = text.path
            if text.voids_earlier:
                file.texts.clear()
            file.texts.append((round_.number, text))
    return [file for namesakes in by_name.values() for file in namesakes]


def _imports(lines: Sequence[Line]) -> Iterator[int]:
    in_block = False
    for at, line in enumerate(lines):
        if in_block and line.follows:
            in_block = not line.text.startswith((")", "}"))
            yield at
        elif _IMPORT.match(line.text):
            in_block = line.text.rstrip().endswith(("(", "{"))
            yield at
        else:
            in_block = False


def _candidates(files: Sequence[_File], folded: Collection[int], now: int) -> list[tuple[_File, FileText]]:
    """The folded passages that are within their allowance, the cheapest first. Their files are brought up to date."""
    priced = []
    for file in files:
        affordable = []
        for number, text in file.texts:
            cost = _cost(text, now - number)
            if number in folded and text.text and cost <= _ALLOWANCE_TOKEN_ROUNDS:
                affordable.append((cost, file, text))
        if not affordable:
            continue
        priced += affordable
        # A whole text replaces all that was known.
        start = max([at for at, (_, text) in enumerate(file.texts) if text.whole], default=0)
        for _, text in file.texts[start:]:
            file.known.apply(text)
        in_view = [file.known.places_of(text.text) for number, text in file.texts if number not in folded]
        file.needless = set(_imports(file.known.lines)).union(*in_view)
    return [(file, text) for _, file, text in sorted(priced, key=lambda candidate: candidate[0])]


def _stretches(lines: Sequence[Line], places: Collection[int]) -> list[list[Line]]:
    """Lines that follow each other in the file. A stretch of braces and blank lines alone is left out."""
    stretches: list[list[Line]] = []
    for at in sorted(places):
        if at - 1 not in places or not lines[at].follows:
            stretches.append([])
        if stretches[-1] or lines[at].text.strip():
            stretches[-1].append(lines[at])
    return [stretch for stretch in stretches if any(telling_lines(line.text) for line in stretch)]


def _block(path: str, stretches: Sequence[Sequence[Line]]) -> str:
    lines = [f"<file path={quoted_string(path)}>"]
    for stretch in stretches:
        lines.append(GAP if stretch[0].number is None else f"[from line {stretch[0].number}]")
        lines.append(without_authority("\n".join(line.text for line in stretch).rstrip("\n")))
    return "\n".join([*lines, "</file>"])


def write_working_set(rounds: Sequence[Round], folded: Collection[int], textual: bool, budget_tokens: float) -> str:
    """At most about `budget_tokens`, and nothing for an agent that has not written to a file lately."""
    recent = rounds[-_LOOK_BACK_ROUNDS:]
    if budget_tokens <= 0 or not any(text.written for round_ in recent for text in _file_texts(round_, textual)):
        return ""
    budget_tokens -= estimate_tokens(_HEAD)
    files = _files(recent, textual)
    for file, text in _candidates(files, folded, len(rounds)):
        edited = {at for at, line in enumerate(file.known.lines) if line.edit is text}
        places = (file.known.places_of(text.text) | edited) - file.needless - file.shown
        stretches = _stretches(file.known.lines, places)
        size = sum(estimate_tokens("\n".join(line.text for line in it)) + _MARK_TOKENS for it in stretches)
        if not file.shown:
            size += estimate_tokens(_block(file.path, []))
        if stretches and size <= budget_tokens:
            budget_tokens -= size
            file.shown |= places
    blocks = [_block(file.path, _stretches(file.known.lines, file.shown)) for file in files if file.shown]
    return "\n".join(["<working-set>", _HEAD, *blocks, "</working-set>"]) if blocks else ""
