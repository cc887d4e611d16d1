"""The user's answers, refusals and interjections, which clients deliver inside tool results.

A tool can print the same words. So there are two questions: what must be kept because it may be the user's, and what
is known to be the user's.
"""

import re
from dataclasses import dataclass

from cortex.agents.authors import split_notes
from cortex.agents.calls import CallKind, kind_of
from cortex.model.conversation import Call, Result

_OPENING_CHARS = 120
# A client puts a refusal or an answer first. Further in, the same words are only some file's text.
_USER_SPEAKS = re.compile(
    r"(\A|error|result|reason|output)\W*(the )?user (has )?(doesn't want|does not want|rejected|denied|declined"
    r"|refused|answered|said|wrote|selected|approved|provided|dismissed|sent the following)"
    r"|\A.*((rejected|blocked|denied) by (the )?user|permission for this tool use was denied)"
    r"|\A\[request interrupted by user",
    re.IGNORECASE,
)
_USER_INTERJECTS = re.compile(r"\s*The user sent (?:a new|the following) message")
_REFUSAL = re.compile(r"(?:Error: )?The user (?:doesn't want to|rejected permission)|Permission for this tool use was")
_REASON = re.compile(
    r"(?:[Tt]he user said|reason for the rejection|the following feedback):\s*(.+?)(?:\n\nNote: |\Z)", re.DOTALL
)
_ANSWERS = re.compile(
    r"(?:answered your questions|questions have been answered): (.+?)(?:\. You can now|\Z)", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class UserReply:
    refuses: bool
    words: str
    """The answers to a question, or the reason for a refusal. Empty if the user gave none."""


def possible_user_words(call: Call, result: Result) -> str:
    """All of what reads as an answer or a refusal; of other output, what reads as typed while the tool ran.

    These words must not be lost, but may only be shown as the tool's.
    """
    opening = result.text[:_OPENING_CHARS]
    lowered = opening.lower()
    may_speak = "user " in lowered or " user" in lowered or "denied" in lowered  # Far quicker than the pattern.
    if (may_speak and _USER_SPEAKS.search(opening)) or kind_of(call) is CallKind.QUESTION:
        return result.text
    return "\n".join([note.strip() for note in split_notes(result.text)[1] if _USER_INTERJECTS.match(note)])


def user_reply(kind: CallKind, result: Result) -> UserReply | None:
    """Only where no file or program can have written the result: the client flags it, or the tool prints nothing."""
    is_clients = result.is_error or kind in (CallKind.EDIT, CallKind.PLAN, CallKind.QUESTION)
    if is_clients and _REFUSAL.match(result.text):
        reason = _REASON.search(result.text)
        return UserReply(refuses=True, words=reason[1].strip() if reason else "")
    if kind is CallKind.QUESTION and (answers := _ANSWERS.search(result.text)):
        return UserReply(refuses=False, words=answers[1])
    return None
