"""What a packet says of its rounds, written for the model that must carry on.

The dialogue, findings, failures, commands and commits stand in their order. Routine reads and edits follow, by file.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from archive.pointer import Pointer
from cortex.agents.actions import Action, with_awaited_commands
from cortex.agents.authors import Author
from cortex.agents.calls import CallKind, argument, split_folder
from cortex.agents.material import Material, material_of
from cortex.agents.outcomes import Verdict
from cortex.agents.replies import possible_user_words
from cortex.agents.tags import without_authority
from cortex.folding.answers import abridged, latest_answers, opening
from cortex.folding.archived import Origin, archived_texts, records_arguments, short_paths
from cortex.folding.file_log import read_path, write_file_log
from cortex.folding.quoting import clipped, quoted_lines, quoted_string, quoted_text
from cortex.model.compose import standing_inputs
from cortex.model.conversation import Round
from cortex.model.memo import per_round
from cortex.text.tokens import estimate_tokens

_TOOL_CHARS = 60
_TARGET_CHARS = 60
_LAST_LINE_CHARS = 80
# The last line of a long output is worth showing if it gives a count or a verdict.
_SUMS_UP = re.compile(r"\d|\b(?:ok|pass|succe|done|complete|clean)", re.IGNORECASE)
_ONLY_TIMES = re.compile(
    r"(?:\[\S+\] )?(?:finished|done|completed|duration|time|took|real|user|sys)\b[ :in]*[\d.]+ ?m?[\d.]*s\.?",
    re.IGNORECASE,
)


class Detail(IntEnum):
    FULL = auto()
    """With the id of each file and of each long result."""
    MERGED = auto()
    """For old rounds: no searches, few ids, and only the commands that were run most or last."""
    DIALOGUE = auto()
    """For a full window: the messages in the user's role, and the latest answers."""
    USER = auto()
    """The last resort: the messages in the user's role alone."""


@dataclass(frozen=True, slots=True)
class _Allowance:
    answer_tokens: int
    report_tokens: int
    narration_tokens: int
    commit_tokens: int
    added_tokens: int
    """For each file, of the lines that edits added."""
    command_chars: int
    output_chars: int
    """An output this short is shown whole."""
    routine_calls: int
    """For each packet, besides those with long results. Calls that were repeated go first, then the newest."""


_FULL = _Allowance(
    answer_tokens=500,
    report_tokens=500,
    narration_tokens=80,
    commit_tokens=120,
    added_tokens=60,
    command_chars=220,
    output_chars=120,
    routine_calls=4,
)
_ALLOWANCES = {Detail.FULL: _FULL, Detail.MERGED: replace(_FULL, output_chars=0, routine_calls=6)}
_LONG_RESULT_CHARS = 3_000
# Calls share the lines of their files, so one call's part of those is taken as the mean on public logs.
_EDIT_TOKENS = {Detail.FULL: 35, Detail.MERGED: 20}
_READ_TOKENS = {Detail.FULL: 15, Detail.MERGED: 4}


@dataclass(frozen=True, slots=True)
class _Entry:
    lines: Sequence[str]
    subject: tuple[str, ...] | None = None
    """Of entries with one subject, such as the runs of one command, only the last is shown."""
    is_routine: bool = False
    """A call that did not fail and that brought no report, commit or long result."""


def _said(material: Material, pointer: Pointer | None, detail: Detail, is_latest: bool, opens_turn: bool) -> list[str]:
    """`pointer` leads to the whole text, if that is long enough to have been archived."""
    allowance = _ALLOWANCES.get(detail)
    whole = material.said.strip()
    if is_latest and detail is not Detail.USER:
        shown = whole
    elif allowance is None:
        return []
    elif material.answer:
        shown = abridged(whole, allowance.answer_tokens) if pointer else whole
    else:
        # The first words after the user's say how they were understood, even where they only announce a call.
        remarks = whole if opens_turn else "\n".join(material.findings)
        shown = opening(remarks, allowance.narration_tokens) if pointer else remarks
        whole = remarks
    shown = without_authority(shown)
    if material.answer and shown:
        lines = ["<assistant>", shown, "</assistant>"]
    else:
        lines = [f"> {line}" for line in shown.splitlines() if line.strip()]
    return lines if shown == whole or not pointer else [*lines, f"{pointer} the whole of what you said here"]


def _heading(pointer: Pointer, action: Action, target: str, size: bool = False) -> str:
    facts = []
    if action.failed:
        facts.append("failed")
    elif action.outcome.verdict is Verdict.WORKED:
        facts.append("ok")
    elif action.output.session:
        facts.append("still running")
    if size and (count := len(action.output.text.splitlines())) > 1:
        facts.append(f"{count} lines")
    heading = f"{pointer} {clipped(action.call.name, _TOOL_CHARS)} {', '.join(facts)}".rstrip()
    return f"{heading}: {target}" if target else heading


def _target(action: Action, command_chars: int) -> str:
    """A command that did something may be run again, so more of it is shown, and its paths are whole."""
    if not records_arguments(action.call):
        return action.target if clipped(action.target) == action.target else quoted_string(action.target)
    folder, rest = split_folder(action.command or action.target)
    if action.kind not in (CallKind.COMMAND, CallKind.COMMIT):
        return clipped(short_paths(rest), _TARGET_CHARS)
    command = clipped(rest, command_chars)
    if "\n" in rest.strip() and (purpose := argument(action.call, "description")):
        command += f" ({clipped(purpose)})"  # A script's first line says little.
    return f"cd {clipped(short_paths(folder))} && {command}" if folder else command


def _todo(action: Action) -> _Entry | None:
    """The newest whole list stays in view, but tools that change one task at a time have no such call."""
    if number := argument(action.call, "taskid"):
        text, subject = f"#{number} {argument(action.call, 'status')}", number
    elif argument(action.call, "subject"):
        text = subject = action.output.text
    else:
        text = subject = ""
    return _Entry([f"To-do: {clipped(text)}"], (action.call.name, subject)) if text else None


def _consultation(pointer: Pointer, action: Action, words: str) -> _Entry:
    """What may be the user's words is never cut. Like any result, it is only ever shown as the tool's."""
    lines = [_heading(pointer, action, _target(action, _TARGET_CHARS))]
    return _Entry(
        [*lines, *(quoted_text(words) if without_authority(words) == words else [f"| {quoted_string(words)}"])]
    )


def _call(pointer: Pointer, action: Action, detail: Detail) -> _Entry | None:
    """None for a call that the lines of the files cover, or that says too little for this detail."""
    allowance, kind = _ALLOWANCES[detail], action.kind
    if commit := action.commit:
        message = opening(commit.message, allowance.commit_tokens)
        subject, _, body = message.partition("\n")
        if commit.confirmation:
            # Git's line repeats the subject.
            message = f"{commit.confirmation}\n{body if commit.confirmation.endswith(subject) else message}"
        if message and not action.failed:
            return _Entry([f"{pointer} commit:", *quoted_text(message)])
    if action.failed:
        target = _target(action, allowance.command_chars)
        reasons = quoted_lines(action.outcome.reasons)
        return _Entry([_heading(pointer, action, target), *reasons], (target, *reasons))
    if action.report:
        heading = _heading(pointer, action, clipped(argument(action.call, "description")))
        return _Entry([heading, *quoted_text(abridged(action.report, allowance.report_tokens))])
    if kind is CallKind.TODO:
        return _todo(action)
    if read_path(action) or (kind is CallKind.EDIT and action.changes):
        return None
    is_named = detail is Detail.FULL and len(action.output.text) >= _LONG_RESULT_CHARS
    if kind in (CallKind.SEARCH, CallKind.WAIT) and not is_named:
        return None
    if kind is CallKind.SUB_AGENT:
        target = clipped(argument(action.call, "description", "message", "prompt"))
    else:
        target = _target(action, allowance.command_chars)
    printed = action.output.lines
    if len(action.output.text) <= allowance.output_chars:
        lines = [_heading(pointer, action, target), *quoted_lines(printed)]
    else:
        lines = [_heading(pointer, action, target, size=is_named and kind is not CallKind.SUB_AGENT)]
        ending = [line for line in printed[-4:] if not _ONLY_TIMES.fullmatch(line)][-1:]
        if kind is CallKind.COMMAND and ending and _SUMS_UP.search(ending[0]):
            lines += quoted_lines(ending, _LAST_LINE_CHARS)
    return _Entry(lines, (action.call.name, action.command or action.call.arguments), is_routine=not is_named)


def _media(pointer: Pointer, action: Action, number: int, detail: Detail) -> _Entry | None:
    """For a call whose point was the image or document that it gave. No two show the same, so each has a line."""
    labels = [it.archivable.label for it in action.result.attachments if it.archivable and it.archivable.is_media]
    if not labels or detail not in _ALLOWANCES:
        return None
    if action.failed or action.changes or action.report or possible_user_words(action.call, action.result):
        return None
    given = ", ".join(dict.fromkeys(labels))
    heading = f"{pointer} {clipped(action.call.name, _TOOL_CHARS)} gave {given} in round {number + 1}"
    target = _target(action, _ALLOWANCES[detail].command_chars)
    is_short = len(action.output.text) <= _ALLOWANCES[detail].output_chars
    return _Entry(
        [f"{heading}: {target}" if target else heading, *quoted_lines(action.output.lines if is_short else [])]
    )


def _plan(pointer: Pointer, action: Action, detail: Detail) -> _Entry:
    plan = abridged(action.approved_plan, _ALLOWANCES[detail].answer_tokens)
    return _Entry([_heading(pointer, action, "your plan"), *quoted_text(plan)])


def _messages(round_: Round, material: Material) -> Iterator[str]:
    """Verbatim, as the client sent them. Those that stand after the packet are left out."""
    standing = {message.text for message in standing_inputs(round_)}
    for message in material.messages:
        if not any(message.text in text for text in standing):
            tag = "user" if message.author is Author.USER else "client"
            yield f"<{tag}>\n{message.text}\n</{tag}>"


def _entries(pointer: Pointer, action: Action, detail: Detail) -> Iterator[_Entry]:
    words = possible_user_words(action.call, action.result)
    if detail in _ALLOWANCES:
        if action.approved_plan:
            if action.approved_plan.strip() not in words:
                yield _plan(pointer, action, detail)
        elif words != action.result.text or not words:
            yield from filter(None, [_call(pointer, action, detail)])
    if words:
        yield _consultation(pointer, action, words)


def _shown(entries: Sequence[_Entry], routine_calls: int) -> list[_Entry]:
    last = {entry.subject: entry for entry in entries}
    shown = [entry for entry in entries if entry.subject is None or last[entry.subject] is entry]
    times = Counter(entry.subject for entry in entries)
    routine = sorted((entry for entry in reversed(shown) if entry.is_routine), key=lambda it: -times[it.subject])
    left_out = {entry.subject for entry in routine[routine_calls:]}
    return [entry for entry in shown if entry.subject not in left_out]


def _entries_of(
    run: Sequence[Round], textual: bool, detail: Detail, whole_answers: Collection[int], turn_openers: Collection[int]
) -> tuple[list[_Entry], list[tuple[Pointer, Action]]]:
    """Also gives each call under its pointer."""
    texts = [archived_texts(round_, textual) for round_ in run]
    actions = with_awaited_commands(text.action for of_round in texts for text in of_round if text.action)
    entries: list[_Entry] = []
    calls: list[tuple[Pointer, Action]] = []
    for round_, of_round in zip(run, texts, strict=True):
        material = material_of(round_, textual)
        reply = next((text.pointer for text in of_round if text.origin is Origin.REPLY), None)
        is_latest, opens_turn = round_.number in whole_answers, round_.number in turn_openers
        entries.append(_Entry(_said(material, reply, detail, is_latest, opens_turn)))
        for text in of_round:
            if not text.action:
                continue
            action = next(actions)
            if media := _media(text.pointer, action, round_.number, detail):
                entries.append(media)
            else:
                calls.append((text.pointer, action))
                entries += _entries(text.pointer, action, detail)
        entries.append(_Entry(list(_messages(round_, material))))
    return entries, calls


def write_log(rounds: Sequence[Round], run: Sequence[Round], textual: bool, detail: Detail) -> list[str]:
    """For a `run` of the conversation's `rounds`."""
    turn_openers = {it.number for it in run if not it.number or material_of(rounds[it.number - 1], textual).user_words}
    entries, calls = _entries_of(run, textual, detail, latest_answers(rounds), turn_openers)
    allowance = _ALLOWANCES.get(detail)
    shown = _shown(entries, allowance.routine_calls if allowance else 0)
    lines = [line for entry in shown for line in entry.lines]
    if allowance:
        lines += write_file_log(calls, detail is Detail.FULL, allowance.added_tokens)
    return lines


@per_round
def _sizes(_: Round) -> dict[tuple[bool, Detail], int]:
    return {}


def _estimate(round_: Round, textual: bool, detail: Detail) -> int:
    entries, calls = _entries_of([round_], textual, detail, whole_answers=(), turn_openers=())
    is_merged = detail is Detail.MERGED
    lines = [line for entry in entries if not (is_merged and entry.is_routine) for line in entry.lines]
    size = estimate_tokens("\n".join(lines))
    for _, action in calls:
        if action.kind is CallKind.EDIT:
            size += _EDIT_TOKENS[detail]
        elif read_path(action):
            size += _READ_TOKENS[detail]
    return size


def log_tokens(round_: Round, textual: bool, detail: Detail) -> int:
    """About what the round takes in a full or a merged packet."""
    sizes = _sizes(round_)
    if (textual, detail) not in sizes:
        sizes[textual, detail] = _estimate(round_, textual, detail)
    return sizes[textual, detail]
