"""Tool calls that are more than work: they carry the user's words, a plan, instructions or a to-do list."""

import re

from cortex.conversation import Call, Result

_ASKS_USER = re.compile(r"askuser|askfollowup|^question$|requestuserinput")
_PLANS = re.compile(r"planmode|planexit")
_TODOS = re.compile(r"todowrite|writetodos|updateplan|updatetodo")
_INSTRUCTION_FILE = re.compile(r"\b(SKILL|AGENTS|CLAUDE)\.md\b")
_USER_SPEAKS = re.compile(
    r"(the )?user (has )?(doesn't want|does not want|rejected|denied|declined|refused|answered|said|approved"
    r"|provided|dismissed|sent the following)|rejected by (the )?user|\[request interrupted by user",
    re.IGNORECASE,
)
_USER_INTERJECTS = "The user sent a new message"


def _plain_name(call: Call) -> str:
    """Tool names are compared without case or separators."""
    return re.sub(r"[^a-z]", "", call.name.lower())


def carries_user_words(call: Call, result: Result) -> bool:
    speaks = _USER_SPEAKS.search(result.text, 0, 120) or _USER_INTERJECTS in result.text
    return bool(speaks or _ASKS_USER.search(_plain_name(call)))


def is_plan(call: Call) -> bool:
    return bool(_PLANS.search(_plain_name(call)))


def writes_todos(call: Call) -> bool:
    return bool(_TODOS.search(_plain_name(call)))


def loads_instructions(call: Call) -> bool:
    return "skill" in _plain_name(call) or (
        len(call.arguments) < 300 and bool(_INSTRUCTION_FILE.search(call.arguments))
    )
