"""What the agent did: commands that failed, files that it changed, its to-do list, and calls that a person refused."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from capsule.passages import Passage, Source, one_line
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from cortex.model.conversation import Call, Result

_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "target_file", "filename")
_WRITES = re.compile(r"edit|write|patch|create|replace|insert", re.IGNORECASE)
_PATCHED = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_SHELL_WRITE = re.compile(
    r"(?:\b(?:cat|echo|printf)\b[^\n>|;&]{0,300} >>? ?|\btee (?:-a )?|^create )([\w./~-]+\.\w+)"
    r"|\bsed -i\b[^\n]{0,500}['\"] ([\w./~-]+\.\w+)"
)
_SHELL_REMOVE = re.compile(r"(?:^|&& |; )(?:git )?rm ([^\n;&|]+)")
_SHELL_MOVE = re.compile(r"(?:^|&& |; )(?:git )?mv ([\w./~-]+\.\w+) ([\w./~-]+\.\w+)")
_EDITED_IN_VIEWER = re.compile(r"\[File: (\S+) ")
_TEXT_CALL = re.compile(r"<function=([\w-]+)>")
_TEXT_ARGUMENT = re.compile(r"<parameter=(\w+)>(.*?)(?:</parameter>|\Z)", re.DOTALL)
_FENCED = re.compile(r"^```\w*\n(.*?)(?:^```|\Z)", re.DOTALL | re.MULTILINE)
_EXIT_CODE = re.compile(
    r'(?:<returncode>|^Exit code:? |^Process exited with code |"exit_code": ?)(-?\d+)', re.MULTILINE
)
_STILL_RUNNING = re.compile(r"Process running with session ID (\d+)")
_CRASH = re.compile(r"\A(?:OBSERVATION:\s*)?(?:Traceback \(most|Error\b|ERROR:|Your proposed edit has introduced)")
_ERROR_LINES = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^(?:E +)?[\w.]*(?:Error|Exception): |^panic:|^fatal:|^--- FAIL|^FAILED |\berror(?: TS\d+|\[\w+\])?: ",
        r"\.\w{1,4}:\d+(?::\d+)?: |not found|no such file|denied|not permitted|cannot |timed out",
        r"\berror\b|\bfail",
    )
)
_FRAME = re.compile(
    r"</?(?:returncode|output)>|(?:Exit code|Chunk ID|Wall time|Process exited|Original token|Output:|Command:)"
)
_SEARCHES = re.compile(r"(?:grep|rg|ls|find|which|diff|test)\b")
_REFUSED = "The user doesn't want to"
_USER_SAID = re.compile(
    r"the user said:\s*(.+?)(?:\n\nNote: |\Z)|User has answered your questions: (.+?)(?:\. You can now|\Z)", re.DOTALL
)
_CHECKBOX = re.compile(r"^[ \t]*[-*] \[([ xX])\] (.+)$", re.MULTILINE)
_TODO_STATUS = {
    "completed": Status.DONE,
    "in_progress": Status.STARTED,
    "cancelled": Status.DELETED,
    "deleted": Status.DELETED,
}
_TASK_NUMBER = re.compile(r"#(\d+)")


@dataclass(frozen=True)
class Step:
    tool: str
    fields: Sequence[tuple[str, str]]
    call: Passage
    output: Passage | None = None

    def get(self, *keys: str) -> str:
        return next((value for key, value in self.fields if key in keys), "")

    @property
    def command(self) -> str:
        """The shell command, also where it is given as a list of words."""
        words = [value for key, value in self.fields if key in ("command", "cmd")]
        return "" if self.get(*_PATH_KEYS) else words[-1] if words[1:2] in (["-lc"], ["-c"]) else "\n".join(words)

    @property
    def failed(self) -> bool:
        if not self.output:
            return False
        if isinstance(self.output.part, Result) and self.output.part.is_error:
            return True
        code = _EXIT_CODE.search(self.output.text, 0, 500) if self.command else None
        return code[1] != "0" if code else bool(_CRASH.match(self.output.text))

    def quote(self, source: Source) -> Quote:
        words = self.command or self.get(*_PATH_KEYS, "plan")
        return self.call.quote(source.mask(words) if words else one_line(self.call.text), 160)


def steps_of(source: Source) -> list[Step]:
    steps: list[Step] = []
    waiting: dict[str, list[int]] = {}
    before = None
    for passage in source.passages:
        if isinstance(passage.part, Call):
            waiting.setdefault(passage.part.id, []).append(len(steps))
            steps.append(Step(passage.part.name, list(passage.part.fields()), passage))
        elif isinstance(passage.part, Result):
            if unanswered := waiting.get(passage.part.call_id):
                at = unanswered.pop(0)
                steps[at] = replace(steps[at], output=passage)
            elif before and before.voice is Voice.ASSISTANT and (step := _written_out(before)):
                steps.append(replace(step, output=passage))
        before = passage
    return list(_with_sessions(steps))


def _with_sessions(steps: Sequence[Step]) -> Iterator[Step]:
    """Codex waits for a long command with further calls, whose output is that command's."""
    running: dict[str, Step] = {}
    for step in steps:
        if started := running.get(step.get("session_id")):
            step = replace(started, output=step.output)
        if step.output and (session := _STILL_RUNNING.search(step.output.text, 0, 500)):
            running[session[1]] = step
        yield step


def _written_out(reply: Passage) -> Step | None:
    """The command of an agent without function calling."""
    if named := _TEXT_CALL.search(reply.original):
        return Step(named[1], _TEXT_ARGUMENT.findall(reply.original), reply)
    blocks = _FENCED.findall(reply.original)
    return Step("bash", [("command", blocks[-1].strip())], reply) if blocks else None


def failures(source: Source, steps: Sequence[Step]) -> list[Record]:
    """The last failure of each command, marked done if it succeeded later. A mistyped edit teaches nothing."""
    latest: dict[str, Record] = {}
    for step in steps:
        key = step.command or step.call.original
        if not step.output or (not step.command and step.get(*_PATH_KEYS)) or step.output.text.startswith(_REFUSED):
            continue
        if not step.failed:
            if key in latest and not _STILL_RUNNING.search(step.output.text, 0, 500):
                latest[key] = replace(latest[key], status=Status.DONE, exactness=Exactness.DISPOSABLE)
        elif not _SEARCHES.match(step.command) and (line := _error_line(step.output.text)):
            latest[key] = Record(
                Kind.FAILURE, (step.quote(source), step.output.quote(line, 180)), Exactness.REGENERABLE
            )
    return list(latest.values())


def printed_lines(output: str) -> list[str]:
    """Without what the client wraps around a command's output."""
    return [line.strip() for line in output.split("\n") if line.strip() and not _FRAME.match(line)]


def _error_line(output: str) -> str:
    lines = printed_lines(output)
    found = (line for pattern in _ERROR_LINES for line in lines if pattern.search(line, 0, 300))
    return next(found, lines[-1] if lines else "")


def answers(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """A person's refusals, answers and approvals, which clients deliver as tool results."""
    said = source.spoken(Voice.USER)
    for step in steps:
        if not (output := step.output):
            continue
        words = _USER_SAID.search(output.text, 0, 5_000)
        # A command can print the same words, but only the client marks a result as an error and puts them first.
        is_clients = step.failed or step.tool == "ExitPlanMode"
        if is_clients and output.text.startswith(f"{_REFUSED} proceed") and step.tool != "AskUserQuestion":
            at = bisect_left(said, output.message, key=lambda passage: passage.message)
            reasons = [each.quote(each.text, 200) for each in said[at : at + 1] if each.message <= output.message + 2]
            reasons = [output.quote(words[1], 300)] if words and words[1] else reasons
            yield Record(Kind.DEAD_END, (step.quote(source), *reasons), Exactness.EXACT)
        elif words and words[2] and step.tool == "AskUserQuestion":
            yield Record(Kind.DECISION, (output.quote(words[2], 500),), Exactness.EXACT)
        elif step.tool == "ExitPlanMode" and step.get("plan") and not step.failed:
            yield Record(Kind.DECISION, (step.call.quote(source.mask(step.get("plan")), 400),), Exactness.EXACT)


def files(source: Source, steps: Sequence[Step]) -> list[Record]:
    by_name: dict[str, dict[str, Record]] = {}
    for step in steps:
        for path, passage, is_removed in _changes(step) if step.output and not step.failed else ():
            namesakes = by_name.setdefault(path.rpartition("/")[2], {})
            # A shell command gives a path from its own folder; a tool usually gives all of it.
            is_whole = path in namesakes or path.startswith("/")
            matches = [] if is_whole else [each for each in namesakes if each.endswith(f"/{path}")]
            status = Status.DELETED if is_removed else Status.ACTIVE
            if len(matches) == 1:
                namesakes[matches[0]] = replace(namesakes[matches[0]], status=status)
            elif path in namesakes or not is_removed or step.tool == "apply_patch":
                namesakes[path] = Record(
                    Kind.FILE, (passage.quote(source.mask(path), 300),), Exactness.REGENERABLE, status
                )
    return [record for namesakes in by_name.values() for record in namesakes.values()]


def _changes(step: Step) -> Iterator[tuple[str, Passage, bool]]:
    if (path := step.get(*_PATH_KEYS)) and _WRITES.search(step.tool):
        if step.get("command") != "view":
            yield path, step.call, False
        return
    for verb, path in _PATCHED.findall(step.command or step.get("", "input", "patch", "patchText")):
        yield path, step.call, verb == "Delete"
    first_line = step.command.partition("\n")[0]  # Later lines are often a file's content.
    for found in _SHELL_WRITE.finditer(first_line):
        yield found[1] or found[2], step.call, False
    for paths in _SHELL_REMOVE.findall(first_line):
        yield from ((path, step.call, True) for path in paths.split())
    for old, new in _SHELL_MOVE.findall(first_line):
        yield from ((old, step.call, True), (new, step.call, False))
    if first_line.startswith("edit ") and step.output and (shown := _EDITED_IN_VIEWER.match(step.output.original)):
        yield shown[1], step.output, False


def todos(source: Source, steps: Sequence[Step]) -> list[Record]:
    """The newest list: from a planning tool, or else the assistant's last check boxes."""
    items: dict[str, Record] = {}
    for step in steps:
        value = step.call.part.value if isinstance(step.call.part, Call) and not step.failed else None
        if not isinstance(value, dict):
            continue
        if isinstance(listed := value.get("todos", value.get("plan")), list):
            entries = [entry for entry in listed if isinstance(entry, dict)]
            texts = [(entry.get("content") or entry.get("step"), entry.get("status")) for entry in entries]
            items = {
                str(text): _todo(step.call.quote(source.mask(str(text)), 200), status) for text, status in texts if text
            }
        elif step.tool == "TaskCreate" and step.get("subject"):
            number = _TASK_NUMBER.search(step.output.text) if step.output else None
            subject = step.call.quote(source.mask(step.get("subject")), 200)
            items[number[1] if number else str(len(items) + 1)] = _todo(subject, "pending")
        elif step.tool == "TaskUpdate" and (key := step.get("taskId")) in items and step.get("status"):
            items[key] = _todo(items[key].quotes[0], step.get("status"))
    if items:
        return [item for item in items.values() if item.status is not Status.DELETED]
    for reply in reversed(source.spoken(Voice.ASSISTANT)):
        if boxes := _CHECKBOX.findall(reply.text):
            return [_todo(reply.quote(text, 200), "pending" if mark == " " else "completed") for mark, text in boxes]
    return []


def _todo(quote: Quote, status: object) -> Record:
    state = _TODO_STATUS.get(str(status), Status.ACTIVE)
    return Record(Kind.TODO, (quote,), Exactness.EXACT, state, mandatory=state is not Status.DONE)
