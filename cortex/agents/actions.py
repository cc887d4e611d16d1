"""A call with its result, and all that can be told from the two."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cortex.agents.calls import CallKind, argument, command_of, kind_of, target_of
from cortex.agents.changes import FileChange, changes_of
from cortex.agents.files import FileText, file_texts
from cortex.agents.outcomes import Outcome, Output, Verdict, outcome_of, output_of
from cortex.agents.replies import UserReply, user_reply
from cortex.model.cached import cached_property
from cortex.model.conversation import Call, Result

_COMMITTED = re.compile(r"^\[(?P<branch>[^\]\n]+?)(?: \(root-commit\))? (?P<hash>[0-9a-f]{7,40})\] .*", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"\bcommit\b[^\n]{0,500}<<-? ?['\"]?(\w+)['\"]?[^\n]*\n")
_MESSAGE_OPTION = re.compile(r""" -[a-z]*m ?(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)')""", re.DOTALL)
_TRAILER = re.compile(r"^(?:[A-Z][\w-]+-[Bb]y: |\W*Generated with ).*", re.MULTILINE)
_AGENT_FOOTER = re.compile(r"^(?:agentId: |<usage>|<task_metadata>)", re.MULTILINE)
_AGENT_STARTED = re.compile(r'Async agent launched|\{"agent_id"')


@dataclass(frozen=True, slots=True)
class Commit:
    message: str
    """As the command gave it, without trailers. Empty if it came from an editor or a file."""
    confirmation: str = ""
    """Git's own line: `[branch hash] subject`. Empty, like the next two, if git did not print it."""
    branch: str = ""
    hash: str = ""


@dataclass(frozen=True, eq=False)
class Action:
    """Every text that it gives is a verbatim part of the call or of the result."""

    call: Call
    result: Result

    @cached_property
    def kind(self) -> CallKind:
        return kind_of(self.call)

    @cached_property
    def target(self) -> str:
        return target_of(self.call)

    @cached_property
    def command(self) -> str:
        return command_of(self.call)

    @cached_property
    def output(self) -> Output:
        return output_of(self.kind, self.result)

    @cached_property
    def user_reply(self) -> UserReply | None:
        return user_reply(self.kind, self.result)

    @property
    def is_refused(self) -> bool:
        return self.user_reply is not None and self.user_reply.refuses

    @cached_property
    def outcome(self) -> Outcome:
        if self.is_refused:
            return Outcome(Verdict.FAILED, tuple(self.output.lines[:1]))
        return outcome_of(self.kind, self.command, self.result, self.output)

    @property
    def failed(self) -> bool:
        return self.outcome.verdict is Verdict.FAILED

    @cached_property
    def changes(self) -> tuple[FileChange, ...]:
        return () if self.failed else tuple(changes_of(self.kind, self.call, self.output.text))

    @cached_property
    def file_texts(self) -> tuple[FileText, ...]:
        return file_texts(self.call, self.output.text, self.failed)

    @cached_property
    def commit(self) -> Commit | None:
        if self.kind is not CallKind.COMMIT:
            return None
        confirmed = _COMMITTED.search(self.output.text)
        if not confirmed and (self.failed or self.output.session or "nothing to commit" in self.output.text):
            return None
        if document := _HERE_DOCUMENT.search(self.command):
            message = self.command[document.end() :].partition(f"\n{document[1]}")[0]
        else:
            options = _MESSAGE_OPTION.findall(self.command, self.command.find("commit"))
            message = "\n".join(double or single for double, single in options)
        message = _TRAILER.sub("", message).strip()
        return Commit(message, confirmed[0], confirmed["branch"], confirmed["hash"]) if confirmed else Commit(message)

    @cached_property
    def report(self) -> str:
        """What a sub-agent answered."""
        is_fetched = self.kind is CallKind.WAIT and "<task_type>local_agent" in self.result.text
        text = self.output.text
        if not (is_fetched or self.kind is CallKind.SUB_AGENT) or self.failed or _AGENT_STARTED.match(text):
            return ""
        if text.startswith('{"status":'):
            return _completed_reports(text)
        return _AGENT_FOOTER.split(text, maxsplit=1)[0].strip()

    @property
    def approved_plan(self) -> str:
        return argument(self.call, "plan") if self.kind is CallKind.PLAN and not self.failed else ""


def _completed_reports(text: str) -> str:
    """Codex gives the state of each agent that was waited for."""
    try:
        return "\n\n".join(state["completed"] for state in json.loads(text)["status"].values() if "completed" in state)
    except (ValueError, RecursionError, TypeError, AttributeError):
        return text


def with_awaited_commands(actions: Iterable[Action]) -> Iterator[Action]:
    """Codex waits for a long command with further calls. Each of those becomes that command with the new output."""
    running: dict[str, Call] = {}
    for action in actions:
        if action.kind is CallKind.WAIT and (started := running.get(argument(action.call, "session_id"))):
            action = Action(started, action.result)
        if action.output.session:
            running[action.output.session] = action.call
        yield action
