"""The assistant's answers in a packet: which stay whole, and what remains of a long one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from cortex.agents.authors import Author
from cortex.agents.material import material_of
from cortex.agents.tags import GAP
from cortex.model.conversation import Round
from cortex.text.sentences import is_finished, split_sentences
from cortex.text.tokens import estimate_tokens

_WHOLE_ANSWERS = 3
_PLEASANTRY_CHARS = 160
# A text that is only this much over its allowance stays whole, as gaps and a pointer cost tokens too.
_TOLERANCE = 1.2

_HEADING = re.compile(r"#{1,6} |\*\*[^*]+\*\*:?$")
_BARE_HEADING = re.compile(r"[#* ]+(?!Option)(?:[^\W\d]+[ /:*-]*+){1,3}")
_POINT = re.compile(r"(?:\*\*)?(?:\d{1,2}[.)] |Option \w)|(?:[-*] )?\*\*")
_CONCLUDES = re.compile(
    r"summary|conclusion|recommend|verdict|cause|decision|next step|bottom line|tl;dr", re.IGNORECASE
)
_PLEASANTRY = re.compile(
    r"(?:perfect|great|excellent|good|sure|thanks|now i|i now|i have|let me|here|you.re (?:absolutely )?right)\b",
    re.IGNORECASE,
)


class _Part(IntEnum):
    """In the order in which they are kept."""

    ENDING = 0
    OUTLINE = 1
    """Headings, and the first sentence of each option or finding: what a user's "the second" refers to."""
    CONCLUSION = 2
    LEAD = 3
    PROSE = 4
    CODE = 5


@dataclass(frozen=True, slots=True)
class _Piece:
    start: int
    end: int
    part: _Part
    only_introduces: bool = False
    """A bare heading or a lead-in, which says nothing without what follows it."""


def latest_answers(rounds: Sequence[Round]) -> set[int]:
    """The rounds of the last three answers, and of the last three that a person replied to."""
    latest: list[int] = []
    replied_to: list[int] = []
    for round_ in reversed(rounds):
        if round_.exchanges:
            continue
        material = material_of(round_, textual=True)
        if material.answer:
            latest.append(round_.number)
            if any(message.author is Author.USER for message in material.messages):
                replied_to.append(round_.number)
        if len(replied_to) == _WHOLE_ANSWERS:
            break
    return {*latest[:_WHOLE_ANSWERS], *replied_to}


def _pieces(text: str) -> Iterator[_Piece]:
    """Each sentence of prose, and each line of code or of a table."""
    last_paragraph = text.rstrip().rfind("\n\n")
    in_code = concludes = False
    leads = True
    for found in re.finditer(r"[^\n]*\S", text):
        line = found[0].lstrip()
        is_fence = line.startswith("```")
        in_code ^= is_fence
        if is_fence or line == "---":
            continue
        if in_code or line.startswith("|"):
            yield _Piece(found.start(), found.end(), _Part.CODE if in_code else _Part.PROSE)
        elif _HEADING.match(line):
            concludes, leads = bool(_CONCLUDES.search(line)), True
            yield _Piece(found.start(), found.end(), _Part.OUTLINE, only_introduces=bool(_BARE_HEADING.fullmatch(line)))
        elif found.start() > 0 or len(line) > _PLEASANTRY_CHARS or not _PLEASANTRY.match(line):
            part = _Part.CONCLUSION if concludes else _Part.PROSE
            first = min(part, _Part.LEAD) if leads else part
            if _POINT.match(found[0]):
                first = _Part.OUTLINE
            if found.start() > last_paragraph > 0 and len(text) - last_paragraph < len(text) / 4:
                first = part = _Part.ENDING
            start = found.start()
            for at, sentence in enumerate(split_sentences(line)):
                end = text.index(sentence, start) + len(sentence)
                is_lead_in = sentence.endswith(":") and (at > 0 or first is not _Part.OUTLINE)
                yield _Piece(start, end, part if at else first, only_introduces=is_lead_in)
                start = end
            leads = False


def _with_introductions(pieces: Sequence[_Piece], text: str) -> list[list[_Piece]]:
    """Each piece that says something, after the bare heading that it stands under and its lead-in."""
    units = []
    heading: list[_Piece] = []
    lead_in: list[_Piece] = []
    for piece in pieces:
        if _HEADING.match(text[piece.start : piece.end].lstrip()):
            heading, lead_in = ([piece] if piece.only_introduces else []), []
        elif piece.only_introduces:
            lead_in = [piece]
        if not piece.only_introduces:
            units.append([*heading, *lead_in, piece])
            lead_in = []
    return units


def abridged(text: str, tokens: int) -> str:
    """About `tokens` of the text, verbatim and in order, with each cut marked. Its end and its outline go last."""
    if estimate_tokens(text) <= tokens * _TOLERANCE:
        return text
    kept: set[_Piece] = set()
    room = tokens
    units = _with_introductions(list(_pieces(text)), text)
    for unit in sorted(units, key=lambda unit: (unit[-1].part, -unit[-1].start)):
        size = sum([estimate_tokens(text[piece.start : piece.end]) + 1 for piece in unit if piece not in kept])
        if size <= room:
            room -= size
            kept.update(unit)
        elif unit[-1].part >= _Part.PROSE:
            break  # Whatever short lines would still fit make no sense alone.
    if not kept:
        return opening(text, tokens)
    shown, done = "", 0
    for piece in sorted(kept, key=lambda piece: piece.start):
        between = text[done : piece.start]
        if between.strip():
            between = f" {GAP}\n" if "\n" in between else f" {GAP}"
        shown += between + text[piece.start : piece.end]
        done = piece.end
    return f"{shown} {GAP}".strip() if text[done:].strip() else shown.strip()


def opening(text: str, tokens: int) -> str:
    """About `tokens` from the start, for a text that says first what matters, as a finding or a commit message does."""
    size = estimate_tokens(text)
    if size <= tokens * _TOLERANCE:
        return text
    start = text[: len(text) * tokens // size]
    finished = [sentence for sentence in split_sentences(start)[:-1] if is_finished(sentence)]
    end = start.rindex(finished[-1]) + len(finished[-1]) if finished else 0
    if end < len(start) / 2:
        end = max(start.rfind(" "), len(start) // 2)
    return f"{start[:end]} {GAP}"
