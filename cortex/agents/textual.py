"""Agents without function calling: the assistant writes a command, and its output comes back as a user message.

Output is recognised only by both signs together, and only in a conversation that keeps to the pattern. Anything
else in a user message is a person's words.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cortex.agents.authors import OUTPUT_OPENING, looks_like_output
from cortex.model.conversation import Call, Conversation, Result, Role, Round, Text, text_of
from cortex.model.memo import per_round

_ACTION = re.compile(r"^```|<function=[\w-]+>|<execute_\w+>|<tool_call>|^Action: ", re.MULTILINE)
_OUTPUT_END = re.compile(r"</(?:output|output_tail|tool_response)>")
_FUNCTION = re.compile(r"<function=([\w-]+)>(.*)</function>", re.DOTALL)
_FORM_CHARS = 11
_SAMPLE_ROUNDS = 8
_LEAST_ROUNDS = 3


class TextualExchange(NamedTuple):
    said: str
    """What the assistant said before its command."""
    call: Call
    result: Result


def written_call(reply: str) -> tuple[str, Call] | None:
    """What a reply says before the command that it writes out, and that command."""
    if not (action := _ACTION.search(reply)):
        return None
    command = reply[action.start() :]
    function = _FUNCTION.match(command)
    return reply[: action.start()], Call("", function[1] if function else "run", command, freeform=True)


@per_round
def textual_exchange(round_: Round) -> TextualExchange | None:
    if len(round_.inputs) != 1 or round_.exchanges:
        return None
    (message,), said = round_.inputs, text_of(round_.said)
    if message.role is not Role.USER or len(message.parts) != 1 or not isinstance(output := message.parts[0], Text):
        return None
    if not looks_like_output(output.text) or not (written := written_call(said)):
        return None
    # A client may join a person's next message to the output.
    if output.text.startswith("<") and not output.text.rstrip().endswith(">") and _OUTPUT_END.search(output.text):
        return None
    return TextualExchange(*written, Result("", output.text))


@per_round
def _form(round_: Round) -> str:
    """How the round's output announces itself; empty if it has none."""
    if (exchange := textual_exchange(round_)) is None:
        return ""
    opening = OUTPUT_OPENING.match(exchange.result.text)
    return opening[0][:_FORM_CHARS] if opening else "prompt"


def without_lookalikes(rounds: Sequence[Round], numbers: Sequence[int]) -> list[int]:
    """A person may open a message as some other agent's output opens. Such a round stays whole."""
    counts = Counter(map(_form, rounds))
    forms = {number: _form(rounds[number]) for number in numbers}
    return [number for number, form in forms.items() if not form or 4 * counts[form] >= len(rounds)]


def is_textual_agent(conversation: Conversation) -> bool:
    rounds = conversation.rounds
    for sample in (rounds[:_SAMPLE_ROUNDS], rounds[-_SAMPLE_ROUNDS:]):
        matching = sum(textual_exchange(round_) is not None for round_ in sample)
        if matching >= _LEAST_ROUNDS and 4 * matching >= 3 * len(sample):
            return True
    return False
