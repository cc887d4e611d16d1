"""Cuts a task into statements. Nothing is left out but list marks and bare labels such as `Constraints:`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cortex.check.markdown import CodeBlock, Markdown
from cortex.text.sentences import split_sentences
from cortex.think.wording import Section, is_only_a_label, section_of_title

_ASIDE = re.compile(
    r"<(system-reminder|environment_context|user_instructions)>.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL
)
_ITEM = re.compile(r"(?:[-*•]|\d{1,3}[.)])\s+")
_HEADING = re.compile(r"#{1,6}\s+(?P<title>.*)")
_LABEL = re.compile(r"\**(?P<title>[\w ]{1,30}):?\**:\**\s*(?P<rest>.*)")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    section: Section | None
    """Where a heading, a label or its being code puts it. None leaves that to its wording."""


class _ProseReader:
    """A heading holds until a blank line follows text under it."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._section: Section | None = None
        self._passage: list[str] = []

    def _end_passage(self) -> None:
        sentences = split_sentences(" ".join(self._passage))
        self.statements += [Statement(sentence, self._section) for sentence in sentences]
        self._passage = []

    def _read_line(self, line: str) -> None:
        heading, label = _HEADING.fullmatch(line), _LABEL.fullmatch(line)
        if heading:
            self._end_passage()
            self._section = section_of_title(heading["title"])
            if not is_only_a_label(heading["title"]):
                self.statements.append(Statement(heading["title"], Section.CONTEXT))
        elif label and (section := section_of_title(label["title"])):
            self._end_passage()
            self._section = section
            if words := label["rest"] if is_only_a_label(label["title"]) else line:
                self._passage = [words]
        elif item := _ITEM.match(line):
            self._end_passage()
            self._passage = [line[item.end() :]]
        elif line.startswith("|") or label:  # A table's row or a form's line does not continue the line before.
            self._end_passage()
            self._passage = [line]
        elif line:
            self._passage.append(line)
        elif self._passage:
            self._end_passage()
            self._section = None

    def read(self, prose: str) -> None:
        for line in prose.split("\n"):
            self._read_line(line.strip())
        self._end_passage()


def _pieces(task: str) -> Iterator[str | Statement]:
    """Prose, and between it the code, comments and client's notes, which are never read for demands."""
    for piece in Markdown(task).pieces():
        if isinstance(piece, CodeBlock):
            yield Statement(task[piece.fence_at : piece.end].strip(), Section.CONTEXT)
            continue
        at = 0
        for aside in _ASIDE.finditer(piece):
            yield piece[at : aside.start()]
            yield Statement(aside[0], Section.CONTEXT)
            at = aside.end()
        yield piece[at:]


def without_asides(task: str) -> str:
    return _ASIDE.sub("", task).strip()


def statements_of(task: str) -> list[Statement]:
    reader = _ProseReader()
    for piece in _pieces(task):
        if isinstance(piece, Statement):
            reader.statements.append(piece)
        else:
            reader.read(piece)
    return reader.statements
