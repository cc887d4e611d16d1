"""Whether a call failed, and the lines that say why. A call has worked only where its result says so."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum

from cortex.agents.authors import split_notes
from cortex.agents.calls import CallKind, programs_of
from cortex.model.conversation import Result

_MOST_REASONS = 3
_LINE_CHARS = 300
_OPENING_CHARS = 200
_FRAME_CHARS = 600
# Failures are looked for at both ends of a long output, where programs report them.
_SEARCHED_LINES = 400

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What clients put around a command's output.
_CODEX_HEAD = re.compile(
    r"\A(?:Command: (?s:.*?)\n(?=Chunk ID))?"
    r"(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Total output).*\n)+"
    r"Output:\n?(?:Warning: truncated output.*\n)?(?:Total output lines.*\n)?"
)
_OTHER_HEAD = re.compile(
    r"\A(?:(?:Error: )?Exit code:? -?\d+\n?|<returncode>-?\d+</returncode>\s*(?:<output>\n?)?|OBSERVATION:\s*"
    r"|EXECUTION RESULT of \[\w+\]:\s*|<retrieval_status>(?s:.*?)<output>\n?|<tool_use_error>)"
)
_TAIL = re.compile(
    r"(?:</output>|</tool_use_error>|Command exited with code -?\d+|\[Command finished with exit code -?\d+\]"
    r"|\(Open file: .*\)\n\(Current directory: .*\)\nbash-\$)\s*\Z"
)
_EXIT_CODE = re.compile(
    r"(?:^(?:Error: )?Exit code:? |exited with code |finished with exit code |<returncode>|<exit_code>)(-?\d{1,9})",
    re.MULTILINE | re.IGNORECASE,
)
_JSON_EXIT_CODE = re.compile(r'(?<!\\)"(?:exit_?code|returncode)": ?(-?\d{1,9})', re.IGNORECASE)
_RUNNING = re.compile(r"Process running with session ID (\d+)")

_OPENS_WITH_ERROR = re.compile(
    r"(?:\w+: *)?(?i:error|fatal|traceback|failed to|could not|unable to)\b(?![/_-]|\.\w)|E[A-Z]{3,}:|FAIL"
    r'|\{\s*"(?:error"\s*:\s*["{]|(?:ok|success)"\s*:\s*false)|Your proposed edit has introduced|[\w ]{1,40} failed:'
)
_EDIT_CONFIRMED = re.compile(
    r"Success|File created|Edit applied|Wrote |The file .{1,500}? has been (?:updated|edited|created)"
)
_EDIT_REFUSED = re.compile(
    r"(?<![\w/.-])(?:error|failed|could not|not found|no replacement|no changes|not been read|must be unique"
    r"|denied|rejected|blocked|aborted|cancell?ed|interrupted|skipped)(?![\w/]|\.\w)|_error>",
    re.IGNORECASE,
)
# Lines that programs print only when something went wrong.
_CAUSE = re.compile(
    r"(?:E +)?[\w.]*(?:Error|Exception)(?: \[\w+\])?: |E {3,}\S|(?:panic|fatal|error|ERROR)(?:\[\w+\])?: |E[A-Z]{3,}: "
    r"|\S+[:(]\d+[:,\d)]* ?(?:- )?(?:fatal )?error\b|\S+\.go:\d+:\d+: |CONFLICT \(|npm (?:ERR!|error) "
    r"|.{0,80}: (?:command not found|No such file or directory|Permission denied)"
)
_FAILED_TEST = re.compile(
    r"--- FAIL|FAIL(?:ED)?\b|\(fail\) |not ok \d|Traceback \(most|make(?:\[\d+\])?: \*\*\*"
    r"|(?:=+ |Tests?:? +)?[1-9]\d* (?:failed|failing|fail)\b"
    r"|[1-9]\d* issues?:$|Found [1-9]\d* errors?\b(?!.*\b0 remaining)"
)
_NONE_FAILED = re.compile(r"\b0 fail|^[= ]*\d+ passed")
# A task runner only says that what it ran has failed.
_RUNNER = re.compile(r'error: script "|npm (?:ERR!|error) ')
_MARKED = re.compile(r"[\u00d7✗✖✘] \S")
_LOCATED = re.compile(r"(?:at )?\S+\.\w{1,4}:\d+(?::\d+)?:? \S")
_COMPLAINT = re.compile(
    r"\berror\b|\bfail|not found|no such|denied|not permitted|cannot |timed out"
    r"|expected|\bwant\b|should",
    re.IGNORECASE,
)


class Verdict(StrEnum):
    WORKED = "worked"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    reasons: tuple[str, ...] = ()
    """Of a failure, up to three lines of the output, the most telling first."""


@dataclass(frozen=True, slots=True)
class Output:
    """A result without what its client wrapped around it."""

    text: str
    exit_code: int | None = None
    session: str = ""
    """Names the command to later calls, while it is still running."""

    @property
    def lines(self) -> list[str]:
        """Those that hold anything, without colours and the space around them."""
        return list(filter(None, map(str.strip, _COLOUR.sub("", self.text).splitlines())))


def _json_output(text: str) -> Output | None:
    if not text.startswith("{") or not (code := _JSON_EXIT_CODE.search(text)):
        return None
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return Output(text, int(code[1]))
    printed = [fields[key] for key in ("output", "stdout", "stderr") if isinstance(fields.get(key), str)]
    return Output("\n".join(printed) if printed else text, int(code[1]))


def output_of(kind: CallKind, result: Result) -> Output:
    text = split_notes(result.text)[0]
    if kind is not CallKind.READ and (wrapped := _json_output(text)):
        return wrapped
    head = _CODEX_HEAD.match(text) or _OTHER_HEAD.match(text)
    start = head.end() if head else 0
    tail = _TAIL.search(text, max(start, len(text) - _FRAME_CHARS))
    end = tail.start() if tail else len(text)
    frame = f"{text[:start]}\n{text[end:]}"
    code, running = _EXIT_CODE.search(frame), _RUNNING.search(frame)
    return Output(text[start:end], int(code[1]) if code else None, running[1] if running else "")


def _searched(output: Output) -> list[str]:
    lines = output.lines
    return lines if len(lines) <= 2 * _SEARCHED_LINES else lines[:_SEARCHED_LINES] + lines[-_SEARCHED_LINES:]


def _failure(lines: list[str]) -> Outcome:
    causes = [line for line in lines if _CAUSE.match(line, 0, _LINE_CHARS)]
    causes = [line for line in causes if not _RUNNER.match(line)]
    marked = [line for line in lines if _MARKED.match(line)]
    tests = [line for line in lines if _FAILED_TEST.match(line) and " " in line.expandtabs()]
    tests = [line for line in tests if not line.startswith("Traceback")]
    located = [line for line in lines if _LOCATED.match(line, 0, _LINE_CHARS)]
    # A test's log has its places too, and the line that says what it expected comes late.
    located = [line for line in located if _COMPLAINT.search(line, 0, _LINE_CHARS)] or located[-2:]
    telling = [*causes[:2], *tests[:1], *marked[:1], *located[:2], *causes[2:], *tests[1:]]
    telling = telling or [line for line in lines if _COMPLAINT.search(line, 0, _LINE_CHARS)] or lines[-1:]
    return Outcome(Verdict.FAILED, tuple(dict.fromkeys(telling))[:_MOST_REASONS])


def _of_command(command: str, output: Output) -> Outcome:
    lines = _searched(output)
    if output.exit_code:
        return _failure(lines)
    # The status of a pipeline or a list is its last program's, which hides that of the others.
    is_conclusive = output.exit_code == 0 and len(programs_of(command)) <= command.count("&&") + 1
    if any(_CAUSE.match(line, 0, _LINE_CHARS) or _FAILED_TEST.match(line) for line in lines):
        # Tests of error handling print errors too.
        passes = any(_NONE_FAILED.search(line) for line in lines) and not any(map(_FAILED_TEST.match, lines))
        return Outcome(Verdict.UNKNOWN) if is_conclusive or passes else _failure(lines)
    if output.exit_code is None and lines and _OPENS_WITH_ERROR.match(lines[0]):
        return _failure(lines)
    return Outcome(Verdict.WORKED if is_conclusive else Verdict.UNKNOWN)


def _refusal(output: Output) -> Outcome:
    """A tool says first why it would not do as asked. What follows is often the call's own text."""
    lines = _searched(output)
    count = 2 if lines and lines[0].endswith(":") else 1
    return Outcome(Verdict.FAILED, tuple(lines[:count]))


def outcome_of(kind: CallKind, command: str, result: Result, output: Output) -> Outcome:
    opening = output.text[:_FRAME_CHARS].lstrip()
    if kind in (CallKind.COMMAND, CallKind.COMMIT, CallKind.WAIT):
        return _failure(_searched(output)) if result.is_error else _of_command(command, output)
    if kind is CallKind.SEARCH and command and (result.is_error or output.exit_code):
        # A search that finds nothing ends with 1, as does a comparison that finds something.
        complaints = [line for line in _searched(output) if _CAUSE.match(line, 0, _LINE_CHARS)]
        if output.exit_code == 1 and not complaints:
            return Outcome(Verdict.UNKNOWN)
        return _failure(complaints or _searched(output))
    if result.is_error or output.exit_code or result.text.startswith("<tool_use_error>"):
        return _refusal(output)
    if kind is CallKind.EDIT and _EDIT_CONFIRMED.match(opening):
        return Outcome(Verdict.WORKED)
    if kind is CallKind.EDIT and _EDIT_REFUSED.search(opening, 0, _OPENING_CHARS):
        return _refusal(output)
    # A file or a report may open with any words, but a tool's complaint is short.
    is_content = kind in (CallKind.READ, CallKind.SEARCH, CallKind.SUB_AGENT) and len(output.text) > _FRAME_CHARS
    if _OPENS_WITH_ERROR.match(opening) and not is_content and output.exit_code is None:
        return _refusal(output)
    return Outcome(Verdict.UNKNOWN)
