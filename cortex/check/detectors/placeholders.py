"""Finds slots that were meant to be filled in: the task's own, and those that a model leaves for the reader."""

import re
from collections.abc import Iterator

from cortex.check.draft import DraftText, Evidence

_SLOT = r"<[^<>\n/=:@]{1,80}+>|\[[^\[\]\n]{2,80}+\]|\{\{[^{}\n]{1,80}+\}\}"
_FIELD_WITH_SLOT = re.compile(rf"^[ \t*-]*+(\w[\w ]{{0,40}}+):[ \t*]++({_SLOT})[ \t]*+$", re.MULTILINE)
_LEFT_FOR_READER = re.compile(
    # "Pass <your key>" is how instructions are written, so that form counts only in square brackets.
    r"[\[<](?:(?:insert|enter|fill in|(?<=\[)your) [^\[\]<>\n]{2,60}+|[^\[\]<>\n]{2,60}? goes here|placeholder"
    r"|(?<=\[)(?:customer|recipient|client|company|sender)(?:'s)? name|tbd)[\]>](?![(\[])"
    r"|^\w[\w ]{0,40}+: (?:tbd|todo|\?\?\?|xxx)$|\blorem ipsum dolor\b",
    re.IGNORECASE | re.MULTILINE,
)
_VARIABLE = re.compile(r"(?<![$\"'=])\{\{ ?\w{2,40}+ ?\}\}")
_WANTS_SLOTS = re.compile(
    r"\b(?:templat(?:es?|ing)|jinja2?|handlebars|mustache|vue|boilerplate|mock-?up"
    r"|(?:with|use|leave|keep) placeholders)\b",
    re.IGNORECASE,
)


def find(draft: DraftText) -> Iterator[Evidence]:
    # A list or a tag can be a real value; a slot is described in words.
    asked = {
        field.groups() for field in _FIELD_WITH_SLOT.finditer(draft.source) if field[2][0] != "[" or " " in field[2]
    }
    found = {
        field.span(2)
        for field in _FIELD_WITH_SLOT.finditer(draft.prose)
        if field.groups() in asked and "," not in field[2]
    }
    if not _WANTS_SLOTS.search(draft.source):
        found |= {slot.span() for slot in _LEFT_FOR_READER.finditer(draft.prose)}
        if "{{" not in draft.source and not _WANTS_SLOTS.search(draft.prose):
            found |= {slot.span() for slot in _VARIABLE.finditer(draft.prose)}
    for start, end in sorted(found):
        yield Evidence(start, end, "a placeholder was left unfilled")
