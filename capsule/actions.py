"""Records of what the agent did: calls that failed or worked, files that it changed, its plans and its to-do list."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from capsule.passages import Passage, Source
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from capsule.rounds import Step
from cortex.agents.calls import CallKind, argument, programs_of, split_folder
from cortex.agents.changes import same_file
from cortex.agents.material import changes_by_file
from cortex.agents.todos import todos_after
from cortex.folding.file_log import logged_files

_TODO_STATUS = {"completed": Status.DONE, "in_progress": Status.STARTED}
# A mistyped edit or a search that finds nothing teaches nothing.
_ROUTINE = (CallKind.READ, CallKind.SEARCH, CallKind.EDIT, CallKind.TODO)
_CHORE = re.compile(r"(?:git|cd|rm|mv|cp|mkdir|sleep|echo|cat|ls|head|tail|grep|xargs|find|sed|awk|sort|wc)\b")
_BACKGROUND_REPORT = re.compile(r"\s*<task-notification>.*?<result>(.+)</result>", re.DOTALL)
_NEVER_RAN = re.compile(r"(?:<tool_use_error>)?Sibling tool call errored|\[Request interrupted by user")
_PROGRAM_NAME = re.compile(r"[a-z][\w:-]*+(?: [a-z][\w:-]*+(?!\S))*+")
_WHOLE_RUN = re.compile(rf"(?P<name>{_PROGRAM_NAME.pattern})(?: (?:-\S+|\.|\./\.\.\.|2>&1))*")
_LOOK_BACK = 20
_REASONS_CHARS = 400
_LINE_CHARS = 160
_PATH_CHARS = 300
_ANSWER_CHARS = 600
_LAST_LINES = 3
_OUTPUT_CHARS = 220
_ADDED_TOKENS = 500


@lru_cache(maxsize=64)
def _subject(step: Step) -> str:
    """The same for each run of a command, whatever folder it starts in and whatever filters its output."""
    command = split_folder(step.action.command)[1]
    if "\n" not in command:
        command = command.partition(" | ")[0].removesuffix(" 2>&1")
    return command or step.call.original


@lru_cache(maxsize=64)
def _programs(step: Step) -> list[str]:
    return [program for program in programs_of(step.action.command) if not _CHORE.match(program)]


def _is_covered(failed: Step, passed: Step) -> bool:
    """The same command passed, or its programs did on the whole project, as `go test ./...` covers `go test ./a`."""
    if _subject(failed) == _subject(passed):
        return True
    whole_runs = {found["name"] for found in map(_WHOLE_RUN.fullmatch, _programs(passed)) if found}
    names = [_PROGRAM_NAME.match(program) for program in _programs(failed)]
    same_folder = split_folder(failed.action.command)[0] == split_folder(passed.action.command)[0]
    return bool(names) and same_folder and all(name and name[0] in whole_runs for name in names)


def failures(source: Source, steps: Sequence[Step]) -> list[Record]:
    """Each different failure with the lines that say why, marked done if its command passed later."""
    latest: dict[tuple[str, tuple[str, ...]], Record] = {}
    unresolved: dict[tuple[str, tuple[str, ...]], Step] = {}
    for step in steps:
        action = step.action
        if not step.output or action.kind in _ROUTINE or action.is_refused or _NEVER_RAN.match(action.output.text):
            continue
        if action.failed:
            key = (_subject(step), action.outcome.reasons)
            reasons = step.quote_lines(source, action.outcome.reasons, _REASONS_CHARS)
            latest[key] = Record(Kind.FAILURE, (step.quote_call(source), *reasons), Exactness.REGENERABLE)
            unresolved[key] = step
        elif not action.output.session:
            for key, failed in list(unresolved.items())[-_LOOK_BACK:]:
                if _is_covered(failed, step):
                    latest[key] = replace(latest[key], status=Status.DONE, exactness=Exactness.DISPOSABLE)
                    del unresolved[key]
    last_commit = max((step.call.message for step in steps if step.action.commit), default=0)
    for key, failed in unresolved.items():
        if failed.call.message < last_commit:
            latest[key] = replace(latest[key], status=Status.COMMITTED_SINCE)
    return list(latest.values())


def commands(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """The last run of each command that did more than a chore and did not fail, with the end of its output."""
    ran = [step for step in steps if step.output and step.action.kind is CallKind.COMMAND]
    runs = Counter(map(_subject, ran))
    for subject, step in {_subject(step): step for step in ran}.items():
        action = step.action
        is_chore = all(map(_CHORE.match, programs_of(action.command)))
        is_script = "\n" in action.command and runs[subject] == 1
        if action.failed or action.output.session or action.changes or is_chore or is_script:
            continue
        printed = action.output.lines[-_LAST_LINES:]
        quotes = (step.quote_call(source), *step.quote_lines(source, printed, _OUTPUT_CHARS))
        yield Record(Kind.COMMAND, quotes, Exactness.REGENERABLE)


def reports(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    for step in steps:
        if step.output and step.action.report:
            yield Record(Kind.REPORT, (step.output.quote(source.mask(step.action.report)),), Exactness.SEMANTIC)
    for note in source.spoken(Voice.OTHER):
        if found := _BACKGROUND_REPORT.match(note.text):
            yield Record(Kind.REPORT, (note.quote(found[1]),), Exactness.SEMANTIC)


def _users_reasons(source: Source, step: Step, said: Sequence[Passage]) -> tuple[Quote, ...]:
    """What the user gave as the reason for stopping a call, or else typed straight after it."""
    reply = step.action.user_reply
    if not step.output or not reply:
        return ()
    if reply.words:
        return (step.output.quote(source.mask(reply.words), _ANSWER_CHARS),)
    at = bisect_left(said, step.output.message, key=lambda passage: passage.message)
    if at < len(said) and said[at].message <= step.output.message + 2:
        return (said[at].quote(said[at].text, _ANSWER_CHARS),)
    return ()


def user_replies(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """A person's refusals and answers, which clients deliver as tool results."""
    said = source.spoken(Voice.USER)
    for step in steps:
        reply, kind = step.action.user_reply, step.action.kind
        if not reply:
            continue
        reasons = _users_reasons(source, step, said)
        if reply.refuses and kind not in (CallKind.QUESTION, CallKind.PLAN):
            yield Record(Kind.DEAD_END, (step.quote_call(source), *reasons), Exactness.EXACT)
        elif reply.words:
            # Clients report any comment on a plan as its rejection, also one that accepts the rest.
            yield Record(Kind.DECISION, reasons, Exactness.EXACT)


def latest_plan(source: Source, steps: Sequence[Step]) -> list[Record]:
    """One that the user did not approve as it stood has the status STARTED, and their answer if there is one."""
    for step in reversed(steps):
        plan = argument(step.action.call, "plan") if step.action.kind is CallKind.PLAN else ""
        if not plan.strip():
            continue
        quote = step.call.quote(source.mask(plan))
        if step.output and step.action.approved_plan:
            return [Record(Kind.PLAN, (quote,), Exactness.EXACT)]
        answer = _users_reasons(source, step, source.spoken(Voice.USER))
        return [Record(Kind.PLAN, (quote, *answer), Exactness.EXACT, Status.STARTED)]
    return []


def files(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """Each changed file, at the last call that spelled its path in full."""
    answered = {step.action: step for step in steps if step.output}
    for path, actions in changes_by_file(answered).items():
        changes = [change for action in actions for change in action.changes if same_file(change.path, path)]
        if all(change.deletes for change in changes) and actions[-1].kind is not CallKind.EDIT:
            continue  # Most of what `rm` names is scratch or build output.
        naming = [answered[action] for action in actions if any(change.path == path for change in action.changes)]
        step = naming[-1]
        passage = step.output if step.output and path not in step.call.original else step.call
        status = Status.DELETED if changes[-1].deletes else Status.ACTIVE
        yield Record(Kind.FILE, (passage.quote(source.mask(path), _PATH_CHARS),), Exactness.REGENERABLE, status)


def written_lines(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """For each file, the new definitions, comments and one-line changes that a packet would show."""
    edits = [step for step in steps if step.output and step.action.kind is CallKind.EDIT]
    calls = {step.call.pointer: step.call for step in edits}
    for file in logged_files((step.call.pointer, step.action) for step in edits):
        if file.is_deleted:
            continue
        newest_first = [calls[pointer] for pointer in reversed(file.changes)]
        quotes = []
        for line in map(source.mask, file.telling_additions(_ADDED_TOKENS)):
            # A line that the masked call lacks is part of a secret.
            if call := next((call for call in newest_first if line in call.text), None):
                quotes.append(call.quote(line, _LINE_CHARS))
        path = source.mask(file.path)
        naming = next((call for call in newest_first if path in call.text), None)
        if quotes and naming:
            yield Record(Kind.CHANGE, (naming.quote(path, _PATH_CHARS), *quotes), Exactness.REGENERABLE)


def todos(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """The list as the planning tools left it."""
    calls = {step.action: step.call for step in steps}
    for todo in todos_after(calls):
        status = _TODO_STATUS.get(todo.status, Status.ACTIVE)
        quote = calls[todo.written_by].quote(source.mask(todo.text), _PATH_CHARS)
        yield Record(Kind.TODO, (quote,), Exactness.EXACT, status, mandatory=status is not Status.DONE)
