"""Reads the state of a conversation without a model. Every record quotes its source; nothing is made up."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from capsule import actions, dialogue, git
from capsule.inherited import as_clients, inherited, is_summary
from capsule.passages import Passage, Source
from capsule.records import CapsuleError, Exactness, Kind, Record, State, Voice
from capsule.rounds import Step, work_of
from capsule.statements import stated_todos, statements, still_in_force
from capsule.supersession import with_supersessions
from cortex.model.conversation import Opaque, split_thinking

_TASK_KINDS = (Kind.GOAL, Kind.FIRST_REQUEST)


def extract(source: Source, goal: str | None = None) -> State:
    """All that a capsule of any size could say. `goal` takes the place of the current task."""
    summaries = [passage for passage in source.spoken(Voice.USER, Voice.OTHER) if is_summary(passage)]
    flow = _flow(source)
    talk = [passage for passage in flow if passage.voice in (Voice.USER, Voice.ASSISTANT)]
    if not (talk or summaries):
        raise CapsuleError("the transcript holds no conversation")
    # A summary further on adds to what is known; only one that opens the conversation says what it is for.
    opening = [summary for summary in summaries if not talk or summary.message <= talk[0].message]
    handed_on = [record for summary in opening for record in inherited(summary)]
    earlier_task = [record for record in handed_on if record.kind in _TASK_KINDS]
    earlier_statements = [record for record in handed_on if record.kind not in _TASK_KINDS]
    work = work_of(source)
    task = list(dialogue.task(talk, work.steps, earlier_task, source.mask(goal or "").strip()))
    said = statements([passage for passage in flow if passage.voice is not Voice.OUTPUT])
    said = still_in_force(said, talk, work)
    records = [
        *dialogue.with_answered(task, work.replies),
        *_plan(source, work.steps, task),
        *(_background(summary) for summary in summaries[-1:]),
        *dialogue.requests(talk),
        *dialogue.assistants_words(work.replies),
        *with_supersessions(earlier_statements + said),
        *actions.user_replies(source, work.steps),
        *actions.reports(source, work.steps),
        *actions.failures(source, work.steps),
        *actions.commands(source, work.steps),
        *actions.files(source, work.steps),
        *actions.written_lines(source, work.steps),
        *git.commits(source, work.steps),
        *git.git_state(source, work.steps),
        *(list(actions.todos(source, work.steps)) or stated_todos(talk)),
    ]
    if flow:
        records += dialogue.ending(source, flow[-1], talk, work)
    attachments = sum(isinstance(part, Opaque) for message in source.messages for part in message.parts)
    return State(in_order(records), (f"{attachments} images or other attachments",) if attachments else ())


def in_order(records: Iterable[Record]) -> tuple[Record, ...]:
    """By place in the conversation. Of a statement made twice, the later one counts."""
    ordered = sorted(records, key=lambda record: record.message)
    latest = {record.id: record for record in ordered}
    return tuple(record for record in ordered if latest[record.id] is record)


def _flow(source: Source) -> list[Passage]:
    """What was said, called and printed, without summaries, reasoning and goodbyes."""
    flow = []
    for passage in source.spoken(Voice.USER, Voice.ASSISTANT, Voice.CALL, Voice.OUTPUT):
        if passage.voice is Voice.ASSISTANT:
            flow.append(replace(passage, text=split_thinking(passage.text)[1]))
        elif passage.voice is not Voice.USER or not (is_summary(passage) or dialogue.is_farewell(passage)):
            flow.append(passage)
    return flow


def _background(summary: Passage) -> Record:
    return Record(Kind.BACKGROUND, (as_clients(summary).quote(summary.text),), Exactness.SEMANTIC)


def _plan(source: Source, steps: Sequence[Step], task: Sequence[Record]) -> list[Record]:
    """A plan is mandatory while no new task has followed it."""
    task_start = task[0].message if task else 0
    return [replace(plan, mandatory=plan.message > task_start) for plan in actions.latest_plan(source, steps)]
