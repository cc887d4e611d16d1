"""Rounds that are never folded, or not yet."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cortex.conversation import Call, Opaque, Role, Round, Thinking
from cortex.folding.steps import failed
from cortex.memo import per_round

# Tool names are compared without case or separators.
_INSTRUCTION_TOOLS = re.compile(r"skill|planmode|planexit|askuser|askfollowup|^question$|requestuserinput")
_TODO_TOOLS = re.compile(r"todowrite|writetodos|updateplan|updatetodo")
_INSTRUCTION_FILE = re.compile(r"\b(SKILL|AGENTS|CLAUDE)\.md\b")
_USER_SPEAKS = re.compile(
    r"(the )?user (has )?(doesn't want|does not want|rejected|denied|declined|refused|answered|said|approved"
    r"|provided|dismissed|sent the following)|rejected by (the )?user|\[request interrupted by user",
    re.IGNORECASE,
)
_USER_INTERJECTS = "The user sent a new message"
# An error that the agent has moved this many rounds past has been dealt with or given up.
_ERROR_ROUNDS = 20


def _plain_name(call: Call) -> str:
    return re.sub(r"[^a-z]", "", call.name.lower())


@per_round
def _always_whole(round_: Round) -> bool:
    if any(isinstance(part, Opaque) for part in round_.said):
        return True
    for message in round_.inputs:
        if (message.results or message.role is Role.TOOL) and any(isinstance(p, Opaque) for p in message.parts):
            return True
    if sum(len(message.results) for message in round_.inputs) != len(round_.exchanges):
        return True
    for call, result in round_.exchanges:
        if result is None or result.attachments or _INSTRUCTION_TOOLS.search(_plain_name(call)):
            return True
        if _USER_SPEAKS.search(result.text, 0, 120) or _USER_INTERJECTS in result.text:
            return True
        if len(call.arguments) < 300 and _INSTRUCTION_FILE.search(call.arguments):
            return True
    return False


@per_round
def _writes_todos(round_: Round) -> bool:
    return any(_TODO_TOOLS.search(_plain_name(call)) for call, _ in round_.exchanges)


@per_round
def _outcomes(round_: Round) -> dict[str, bool]:
    """Whether each tool's last call in the round failed."""
    return {call.name: failed(result) for call, result in round_.exchanges if result}


def _open_error(rounds: Sequence[Round]) -> int | None:
    """The latest error, unless the same tool has worked since."""
    worked: set[str] = set()
    for round_ in reversed(rounds[-_ERROR_ROUNDS:]):
        outcomes = _outcomes(round_)
        if failures := {name for name, failure in outcomes.items() if failure}:
            return round_.number if failures - worked else None
        worked.update(outcomes)
    return None


def turn_start(rounds: Sequence[Round], turns_back: int = 0) -> int:
    """The first round of the open turn, or of an earlier one."""
    for round_ in reversed(rounds):
        if round_.ends_turn and (turns_back := turns_back - 1) < 0:
            return round_.number + 1
    return 0


def opens_with_thinking(round_: Round) -> bool:
    return bool(round_.said) and isinstance(round_.said[0], Thinking)


def is_protected(round_: Round, excluded: Sequence[str]) -> bool:
    if _always_whole(round_):
        return True
    return any(fnmatchcase(call.name.lower(), name.lower()) for name in excluded for call, _ in round_.exchanges)


def foldable(rounds: Sequence[Round], numbers: Sequence[int], excluded: Sequence[str], keep_opener: bool) -> list[int]:
    """Those of the numbered rounds that may leave the prompt now."""
    if not numbers:
        return []
    newest_todos = next((r.number for r in reversed(rounds[numbers[0] :]) if _writes_todos(r)), None)
    pinned = {newest_todos, _open_error(rounds), turn_start(rounds) if keep_opener else None}
    return [number for number in numbers if number not in pinned and not is_protected(rounds[number], excluded)]
