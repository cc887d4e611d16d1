"""What every reader returns: a conversation, and the requests that were made in the course of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import PureWindowsPath

from cortex.model.conversation import Message, Role
from cortex.model.prompt import Usage
from cortex.spending.causes import Miss
from gateway.transcripts.tree import Step
from gateway.wire.jsonio import Json

MAIN_THREAD = ""


@dataclass(frozen=True)
class Compaction:
    """From `messages[at]` on, the client sent `history` in place of everything earlier."""

    at: int
    history: tuple[Message, ...]


@dataclass(eq=False, slots=True)
class LoggedRequest:
    """One request that a client made, whether or not the conversation went on from its reply."""

    after: Step
    """The last thing that had happened when it was sent."""
    reply: tuple[Message, ...]
    model: str | None = None
    usage: Usage | None = None
    """What the provider counted, where the log has it."""
    time: float | None = None
    """When it was sent, in epoch seconds."""
    id: str = ""
    """The same in every file that holds this request. Empty where the log has nothing that is."""
    thread: str = MAIN_THREAD
    """Names the sub-agent that made it, in a file that has several agents' requests."""
    maybe_copy: bool = False
    """Another file may hold the original, with a truer time or a fuller history."""
    stated_miss: Miss | None = None
    """Why the cache was lost, where the log has the provider's own diagnosis."""

    @property
    def history(self) -> tuple[Message, ...]:
        return self.after.history()


@dataclass(frozen=True)
class Session:
    """Where a client's log comes from. What the log does not say is empty."""

    client: str = ""
    id: str = ""
    folder: str = ""
    git_branch: str = ""
    is_subagent: bool = False

    @property
    def project(self) -> str:
        """The folder's last name. The log may be from another system, and Windows paths take both separators."""
        return PureWindowsPath(self.folder).name


@dataclass(frozen=True)
class Transcript:
    name: str
    format: str
    messages: tuple[Message, ...]
    """The branch that the conversation ended on, from its very start. What a client adds by itself is system text."""
    tools: tuple[Json, ...] = ()
    model: str | None = None
    compactions: tuple[Compaction, ...] = ()
    session: Session = Session()
    logged_requests: tuple[LoggedRequest, ...] | None = field(default=None, repr=False)
    """None for a file that holds messages alone."""
    unlogged_tokens: int | None = None
    """The size of the system text and tools that the file leaves out, where it says so."""
    notices: tuple[str, ...] = ()
    """What could not be read, in words for the user."""

    def history_before(self, at: int) -> tuple[Message, ...]:
        """What the model had been sent when it wrote `messages[at]`."""
        last = next((each for each in reversed(self.compactions) if each.at <= at), Compaction(0, ()))
        return last.history + self.messages[last.at : at]

    @cached_property
    def requests(self) -> tuple[LoggedRequest, ...]:
        """Every request, once, also those of abandoned branches and sub-agents. Each thread's are in order."""
        if self.logged_requests is not None:
            return self.logged_requests
        return tuple(requests_behind(self.messages, self.model, {}))

    @property
    def first_input_tokens(self) -> int | None:
        """What the provider counted for the first request, which includes the system text that logs leave out."""
        usages = (request.usage for request in self.logged_requests or () if request.thread == MAIN_THREAD)
        return next((usage.input for usage in usages if usage), None)


def requests_behind(
    messages: Sequence[Message], model: str | None, usages: Mapping[int, Usage]
) -> Iterator[LoggedRequest]:
    """A request for each reply, which may be several messages. `usages` are by the position of a reply."""
    tip, at = Step(), 0
    for is_reply, group in groupby(messages, lambda message: message.role is Role.ASSISTANT):
        run = tuple(group)
        if is_reply:
            yield LoggedRequest(tip, run, model, usages.get(at), tip.time() or run[0].time)
        for message in run:
            tip = tip.then(message)
        at += len(run)


def transcript_of_log(
    name: str, session: Session, leaf: Step, requests: Sequence[LoggedRequest], notices: Sequence[str]
) -> Transcript:
    """A client's log whose conversation ended at `leaf`."""
    messages: list[Message] = []
    compactions = []
    for step in leaf.branch():
        if step.replacement is not None:
            compactions.append(Compaction(len(messages), step.replacement))
        if step.message:
            messages.append(step.message)
    models = (request.model for request in reversed(requests) if request.thread == MAIN_THREAD)
    return Transcript(
        name,
        session.client,
        tuple(messages),
        model=next(filter(None, models), None),
        compactions=tuple(compactions),
        session=session,
        logged_requests=tuple(requests),
        notices=tuple(notices),
    )
