"""Rounds that are never folded, or not yet."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cortex.agents.calls import CallKind, is_plan, loads_instructions, writes_todo_list
from cortex.agents.material import material_of
from cortex.agents.replies import possible_user_words
from cortex.agents.tags import claims_authority
from cortex.agents.textual import textual_exchange
from cortex.folding.answers import latest_answers
from cortex.model.conversation import Message, Opaque, Part, Result, Role, Round, Thinking
from cortex.model.memo import per_round

# An error that the agent has moved this many rounds past has been dealt with or given up.
_ERROR_ROUNDS = 20
_PACKET_TAG = re.compile(r"</\s*(?:user|client|archived-rounds)\s*>", re.IGNORECASE)


def _is_unknown(part: Part) -> bool:
    return isinstance(part, Opaque) and part.stands_for is None


def _belongs_to_reply(message: Message, round_: Round) -> bool:
    """Whether an input that the gateway does not know could not stand after a packet, without the round's reply."""
    if message.results or not round_.ids.isdisjoint(message.links.names):
        return True
    # An item that follows reasoning is the model's own, and is refused without it.
    return message.role is Role.TOOL and isinstance(round_.said[-1] if round_.said else None, Thinking)


def _is_settled(result: Result | None) -> bool:
    return result is not None and not result.is_running and all(block.archivable for block in result.attachments)


@per_round
def _always_whole(round_: Round) -> bool:
    if round_.hides_earlier or any(map(_is_unknown, round_.said)):
        return True
    for message in round_.inputs:
        # A packet holds these messages verbatim, and text that a client quotes in one could end its block.
        if not textual_exchange(round_) and _PACKET_TAG.search(message.text):
            return True
        if any(map(_is_unknown, message.parts)) and _belongs_to_reply(message, round_):
            return True
    if len(round_.results) != len(round_.exchanges):
        return True
    return not all(_is_settled(result) for _, result in round_.exchanges)


@per_round
def instructions_in(round_: Round) -> list[tuple[str, str]]:
    """What tells apart each skill or instruction file that the round loaded.

    A file is known by its text, however it was read. A skill may answer with a mere receipt, so its arguments count.
    """
    loaded = [it for it in material_of(round_, textual=False).actions if loads_instructions(it.call) and not it.failed]
    return [(it.call.arguments if it.kind is CallKind.OTHER else "", it.output.text) for it in loaded]


@per_round
def _consults_user(round_: Round) -> bool:
    return any(is_plan(call) or (result and possible_user_words(call, result)) for call, result in round_.exchanges)


@per_round
def _plans(round_: Round) -> bool:
    return any(is_plan(call) for call, _ in round_.exchanges)


@per_round
def _writes_todos(round_: Round) -> bool:
    return any(writes_todo_list(it.call) and not it.failed for it in material_of(round_, textual=False).actions)


@per_round
def _outcomes(round_: Round) -> dict[str, bool]:
    """Whether each tool's last call in the round failed."""
    return {action.call.name: action.failed for action in material_of(round_, textual=False).actions}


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


def is_protected(round_: Round, excluded: Sequence[str], overflowing: bool = False) -> bool:
    """Questions and plans give way to an overflowing window alone. The user's answers then stay in the packet."""
    if _always_whole(round_) or (not overflowing and _consults_user(round_)):
        return True
    return bool(excluded) and any(
        fnmatchcase(call.name.lower(), name.lower()) for name in excluded for call, _ in round_.exchanges
    )


def foldable(
    rounds: Sequence[Round], numbers: Sequence[int], excluded: Sequence[str], keep_opener: bool, overflowing: bool
) -> list[int]:
    """Those of the numbered rounds that may leave the prompt now."""
    if not numbers:
        return []
    latest = rounds[numbers[0] :][::-1]
    pinned = {_open_error(rounds), turn_start(rounds) if keep_opener else None}
    pinned.update(next((r.number for r in latest if holds(r)), None) for holds in (_writes_todos, _plans))
    # Of instructions that were loaded more than once, the newest copy is enough.
    pinned.update({loaded: r.number for r in reversed(latest) for loaded in instructions_in(r)}.values())
    if not overflowing:
        # A packet could not hold such an answer whole.
        pinned.update(n for n in latest_answers(rounds) if claims_authority(material_of(rounds[n], False).answer))
    return [n for n in numbers if n not in pinned and not is_protected(rounds[n], excluded, overflowing)]
