"""The material of each round, as packets use it, joined to the passages that a capsule can quote."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from capsule.passages import Passage, Source, one_line
from capsule.records import Quote, Voice
from cortex.agents.actions import Action, with_awaited_commands
from cortex.agents.calls import path_of
from cortex.agents.material import Material, material_of
from cortex.agents.textual import written_call
from cortex.model.conversation import Conversation, Result, Round, split_thinking

_CALL_CHARS = 200
_SCRIPT_CHARS = 100


@dataclass(frozen=True, eq=False)
class Step:
    """An action with the passages that hold it."""

    action: Action
    call: Passage
    output: Passage | None
    """None if the call has no result."""

    def quote_call(self, source: Source) -> Quote:
        words = self.action.command or path_of(self.action.call)
        chars = _SCRIPT_CHARS if "\n" in words.strip() else _CALL_CHARS
        return self.call.quote(one_line(source.mask(words) or self.call.text), chars)

    def quote_lines(self, source: Source, lines: Sequence[str], chars: int) -> tuple[Quote, ...]:
        """Lines of the output as one quotation, in the output's order. Empty if none of them can be shown."""
        if not self.output or not lines:
            return ()
        printed = self.action.output.lines
        places = {line: at for at, line in enumerate(printed)}
        ordered = sorted(places.keys() & lines, key=places.__getitem__)
        shown = source.mask_lines(ordered, masked_whole=source.mask("\n".join(printed)))
        return (self.output.quote("\n".join(shown), chars),) if shown else ()


@dataclass(frozen=True)
class Reply:
    """One text of the assistant."""

    passage: Passage
    material: Material
    """Of its round, with only this text, masked, as what was said."""


@dataclass(frozen=True)
class Work:
    replies: list[Reply]
    steps: list[Step]


def work_of(source: Source) -> Work:
    """All that the assistant said and did, in order."""
    by_message: defaultdict[int, list[Passage]] = defaultdict(list)
    for passage in source.passages:
        by_message[passage.message].append(passage)
    conversation = Conversation.of(source.messages)
    replies: list[Reply] = []
    steps: list[Step] = []
    first = len(conversation.opening) + 1
    for round_ in conversation.rounds:
        end = first + len(round_.reply) + len(round_.inputs)
        passages = [passage for number in range(first, end) for passage in by_message[number]]
        material = _material(round_, passages)
        replies += _replies(material, passages)
        steps += _steps(material, passages)
        first = end
    return Work(replies, _with_awaited_commands(steps))


def _material(round_: Round, passages: Sequence[Passage]) -> Material:
    material = material_of(round_, textual=True)
    if material.actions or material.unanswered:
        return material
    # Logs of agents without function calling may give a written command's output as a result that has no call.
    result = next((passage.part for passage in passages if isinstance(passage.part, Result)), None)
    if result and (written := written_call(material.said)):
        return replace(material, actions=(Action(written[1], result),))
    return material


def _replies(material: Material, passages: Sequence[Passage]) -> Iterator[Reply]:
    has_written_call = any(action.call.freeform and not action.call.id for action in material.actions)
    for passage in passages:
        if passage.voice is Voice.ASSISTANT:
            said = split_thinking(passage.text)[1]
            if has_written_call and (written := written_call(said)):
                said = written[0]
            yield Reply(passage, replace(material, said=said.removeprefix("THOUGHT:").strip()))


def _steps(material: Material, passages: Sequence[Passage]) -> Iterator[Step]:
    by_part = {id(passage.part): passage for passage in passages}
    last_by_voice = {passage.voice: passage for passage in passages}
    for action in material.actions:
        if id(action.call) in by_part:
            yield Step(action, by_part[id(action.call)], by_part.get(id(action.result)))
        elif not action.call.id and Voice.ASSISTANT in last_by_voice:
            yield Step(action, last_by_voice[Voice.ASSISTANT], last_by_voice.get(Voice.OUTPUT))
    for call in material.unanswered:
        if id(call) in by_part:
            yield Step(Action(call, Result(call.id, "")), by_part[id(call)], output=None)


def _with_awaited_commands(steps: Sequence[Step]) -> list[Step]:
    calls = {id(step.action.call): step.call for step in steps}
    actions = with_awaited_commands(step.action for step in steps)
    return [Step(action, calls[id(action.call)], step.output) for action, step in zip(actions, steps, strict=True)]
