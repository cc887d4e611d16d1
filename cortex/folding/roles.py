"""Tool calls that are more than work: they carry the user's words, a plan, instructions or a to-do list."""

import re

from cortex.agents.authors import split_notes
from cortex.model.conversation import Call, Result

_ASKS_USER = re.compile(r"askuser|askfollowup|^question$|requestuserinput")
_PLANS = re.compile(r"planmode|planexit")
_TODOS = re.compile(r"todowrite|writetodos|updateplan|updatetodo")
_INSTRUCTION_FILE = re.compile(r"\b(SKILL|AGENTS|CLAUDE)\.md\b")
# A client puts a refusal or an answer first. Further in, the same words are only some file's text.
_USER_SPEAKS = re.compile(
    r"(\A|error|result|reason|output)\W*(the )?user (has )?(doesn't want|does not want|rejected|denied|declined"
    r"|refused|answered|said|wrote|selected|approved|provided|dismissed|sent the following)"
    r"|\A.*((rejected|blocked|denied) by (the )?user|permission for this tool use was denied)"
    r"|\A\[request interrupted by user",
    re.IGNORECASE,
)
_USER_INTERJECTS = re.compile(r"\s*The user sent (?:a new|the following) message")


def _plain_name(call: Call) -> str:
    """Tool names are compared without case or separators."""
    return re.sub(r"[^a-z]", "", call.name.lower())


def user_words_in(call: Call, result: Result) -> str:
    """All of an answer or a refusal; of other output, what the user typed while the tool ran.

    A tool can print the same, so these words are kept, but only ever shown as the tool's.
    """
    if _USER_SPEAKS.search(result.text, 0, 120) or _ASKS_USER.search(_plain_name(call)):
        return result.text
    return "\n".join(note.strip() for note in split_notes(result.text)[1] if _USER_INTERJECTS.match(note))


def is_plan(call: Call) -> bool:
    return bool(_PLANS.search(_plain_name(call)))


def writes_todos(call: Call) -> bool:
    return bool(_TODOS.search(_plain_name(call)))


def loads_instructions(call: Call) -> bool:
    return "skill" in _plain_name(call) or (
        len(call.arguments) < 300 and bool(_INSTRUCTION_FILE.search(call.arguments))
    )
