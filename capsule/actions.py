"""Records of what the agent did: commands that failed, files that it changed, its to-do list, and refused calls."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from capsule.passages import Passage, Source, one_line
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from cortex.agents.actions import Action, with_awaited_commands
from cortex.agents.calls import CallKind, argument, path_of
from cortex.agents.changes import same_file
from cortex.agents.material import changes_by_file
from cortex.agents.textual import written_call
from cortex.agents.todos import todos_after
from cortex.model.conversation import Call, Result

_CHECKBOX = re.compile(r"^[ \t]*[-*] \[([ xX])\] (.+)$", re.MULTILINE)
_TODO_STATUS = {"completed": Status.DONE, "in_progress": Status.STARTED}
# A mistyped edit or a search that finds nothing teaches nothing.
_ROUTINE = (CallKind.READ, CallKind.SEARCH, CallKind.EDIT)


@dataclass(frozen=True)
class QuotableAction:
    """An action with the passages that hold it."""

    action: Action
    call: Passage
    output: Passage | None = None

    def quote(self, source: Source) -> Quote:
        call = self.action.call
        words = self.action.command or path_of(call) or argument(call, "plan")
        return self.call.quote(source.mask(words) if words else one_line(self.call.text), 160)


def quotable_actions(source: Source) -> list[QuotableAction]:
    calls: list[tuple[Call, Passage]] = []
    outputs: dict[int, tuple[Result, Passage]] = {}
    waiting: dict[str, list[int]] = {}
    before = None
    for passage in source.passages:
        if isinstance(passage.part, Call):
            waiting.setdefault(passage.part.id, []).append(len(calls))
            calls.append((passage.part, passage))
        elif isinstance(passage.part, Result):
            if unanswered := waiting.get(passage.part.call_id):
                outputs[unanswered.pop(0)] = passage.part, passage
            elif before and before.voice is Voice.ASSISTANT and (written := written_call(before.original)):
                outputs[len(calls)] = passage.part, passage
                calls.append((written[1], before))
        before = passage
    places = {id(call): passage for call, passage in calls}
    answered = [outputs.get(at, (Result(call.id, ""), None)) for at, (call, _) in enumerate(calls)]
    actions = with_awaited_commands(
        Action(call, result) for (call, _), (result, _) in zip(calls, answered, strict=True)
    )
    return [
        QuotableAction(action, places[id(action.call)], output)
        for action, (_, output) in zip(actions, answered, strict=True)
    ]


def failures(source: Source, calls: Sequence[QuotableAction]) -> list[Record]:
    """The last failure of each command, marked done if it passed later."""
    latest: dict[str, Record] = {}
    for each in calls:
        action = each.action
        if not each.output or action.kind in _ROUTINE or action.is_refused:
            continue
        key = action.command or each.call.original
        if action.outcome.reasons:
            reason = each.output.quote(source.mask(action.outcome.reasons[0]), 180)
            latest[key] = Record(Kind.FAILURE, (each.quote(source), reason), Exactness.REGENERABLE)
        elif key in latest and not action.failed and not action.output.session:
            latest[key] = replace(latest[key], status=Status.DONE, exactness=Exactness.DISPOSABLE)
    return list(latest.values())


def answers(source: Source, calls: Sequence[QuotableAction]) -> Iterator[Record]:
    """A person's refusals, answers and approvals, which clients deliver as tool results."""
    said = source.spoken(Voice.USER)
    for each in calls:
        action, reply = each.action, each.action.user_reply
        if not (output := each.output):
            continue
        if reply and reply.refuses and action.kind is not CallKind.QUESTION:
            at = bisect_left(said, output.message, key=lambda passage: passage.message)
            following = [words for words in said[at : at + 1] if words.message <= output.message + 2]
            reasons = [words.quote(words.text, 200) for words in following]
            if reply.words:
                reasons = [output.quote(source.mask(reply.words), 300)]
            yield Record(Kind.DEAD_END, (each.quote(source), *reasons), Exactness.EXACT)
        elif reply and not reply.refuses:
            yield Record(Kind.DECISION, (output.quote(source.mask(reply.words), 500),), Exactness.EXACT)
        elif action.approved_plan:
            yield Record(Kind.DECISION, (each.call.quote(source.mask(action.approved_plan), 400),), Exactness.EXACT)


def files(source: Source, calls: Sequence[QuotableAction]) -> Iterator[Record]:
    answered = {each.action: each for each in calls if each.output}
    for path, actions in changes_by_file(answered).items():
        changes = [change for action in actions for change in action.changes if same_file(change.path, path)]
        if all(change.deletes for change in changes) and actions[-1].kind is not CallKind.EDIT:
            continue  # Most of what `rm` names is scratch or build output.
        naming = answered[next(it for it in reversed(actions) if any(change.path == path for change in it.changes))]
        passage = naming.output if naming.output and path not in naming.call.original else naming.call
        status = Status.DELETED if changes[-1].deletes else Status.ACTIVE
        yield Record(Kind.FILE, (passage.quote(source.mask(path), 300),), Exactness.REGENERABLE, status)


def todos(source: Source, calls: Sequence[QuotableAction]) -> list[Record]:
    """The newest list: from a planning tool, or else the assistant's last check boxes."""
    places = {each.action: each.call for each in calls}
    if listed := todos_after(places):
        return [_todo(places[todo.written_by].quote(source.mask(todo.text), 200), todo.status) for todo in listed]
    for reply in reversed(source.spoken(Voice.ASSISTANT)):
        if boxes := _CHECKBOX.findall(reply.text):
            return [_todo(reply.quote(text, 200), "pending" if mark == " " else "completed") for mark, text in boxes]
    return []


def _todo(quote: Quote, status: str) -> Record:
    state = _TODO_STATUS.get(status, Status.ACTIVE)
    return Record(Kind.TODO, (quote,), Exactness.EXACT, state, mandatory=state is not Status.DONE)
