"""What a conversation that was itself opened with a summary or a capsule must hand on."""

import re
from collections.abc import Iterator
from dataclasses import replace

from capsule.passages import Passage
from capsule.records import Exactness, Kind, Record, Status, Voice
from capsule.render import ANSWERED_LABEL, HEADINGS, INDENT, REPLY_LABEL, TITLE
from capsule.wording import is_standing

_SUMMARY = re.compile(
    r"\W{0,4}(?:This session is being continued|Summary of the earlier conversation|Context Checkpoint"
    r"|The conversation history before this point|Another language model started to solve)|" + TITLE
)
_STATED_GOAL = re.compile(r"(?:^#+ Goal|Primary Request and Intent)\W{0,4}\n\s{0,9}(.+)|^SEED: (.+)", re.MULTILINE)
_ENTRY = re.compile(
    rf"(?:#\d+ )?(?:{re.escape(ANSWERED_LABEL)})?"
    r"(?:(?P<speaker>user|assistant|from a summary)(?:, reworded)?: )?(?P<text>.+?)(?: \(rc_\w+\))?",
    re.DOTALL,
)
_SPEAKERS = {"user": Voice.USER, "assistant": Voice.ASSISTANT, "from a summary": Voice.OTHER}
_USERS_KINDS = (Kind.GOAL, Kind.FIRST_REQUEST, Kind.CONSTRAINT, Kind.PREFERENCE, Kind.CORRECTION)
_OTHER_KINDS = (Kind.DECISION, Kind.DEAD_END)


def is_summary(passage: Passage) -> bool:
    return bool(_SUMMARY.match(passage.text))


def as_clients(summary: Passage) -> Passage:
    """A summary stands in the user's role, but a model wrote it."""
    return replace(summary, voice=Voice.OTHER)


def inherited(summary: Passage) -> Iterator[Record]:
    summary = as_clients(summary)
    is_continuation_capsule = summary.text.startswith(TITLE) and "\nSEED: " not in summary.text
    if is_continuation_capsule:
        for kind in _USERS_KINDS + _OTHER_KINDS:
            yield from _section(summary, kind)
        return
    stated = _STATED_GOAL.search(summary.text)
    words = (stated[1] or stated[2]) if stated else summary.text
    yield Record(Kind.GOAL, (summary.quote(words),), Exactness.SEMANTIC, mandatory=True)


def _section(capsule: Passage, kind: Kind) -> Iterator[Record]:
    section = capsule.text.partition(f"\n## {HEADINGS[kind]}\n")[2].partition("\n\n")[0]
    unlabelled = Voice.USER if kind in _USERS_KINDS else Voice.OTHER
    for line in f"\n{section}".split("\n- ")[1:]:
        own_words = line.partition(f"\n{INDENT}{REPLY_LABEL}")[0]
        entry = _ENTRY.fullmatch(own_words)
        if not entry or entry["text"].startswith(Status.SUPERSEDED):
            continue
        speaker = replace(capsule, voice=_SPEAKERS.get(entry["speaker"], unlabelled))
        quote = speaker.quote(entry["text"].replace(f"\n{INDENT}", "\n"))
        mandatory = kind in (Kind.GOAL, Kind.FIRST_REQUEST) or (kind is Kind.CONSTRAINT and is_standing(quote.text))
        yield Record(kind, (quote,), Exactness.EXACT, mandatory=mandatory)
        if kind is Kind.GOAL:
            break  # The other entries only follow it up.
