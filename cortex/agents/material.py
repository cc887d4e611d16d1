"""What a round holds for a reader who must carry on. Packets and capsules are both made of this.

All of it is verbatim, and none of it comes from the model's reasoning.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cortex.agents.actions import Action, Commit
from cortex.agents.authors import Author, Authored, authors_of
from cortex.agents.calls import CallKind
from cortex.agents.changes import same_file
from cortex.agents.textual import textual_exchange
from cortex.model.cached import cached_property
from cortex.model.conversation import Call, Role, Round, split_thinking, text_of
from cortex.model.memo import per_round
from cortex.text.sentences import split_sentences

_ANNOUNCES = re.compile(
    r"(?:(?:now|next|first|then|finally|ok|okay|good|great|perfect)\W+)*+"
    r"(?:let me|let.s|i.ll|i will|i(?:.m| am) (?:now )?\w+ing\b|$)"
    # An order to itself, as in "Now add the test."
    r"|now (?!.*\b(?:that|is|are|was|were|has|have|see|pass\w*|fail\w*|works?)\b)",
    re.IGNORECASE,
)
_WAITING_REMARK_CHARS = 200
_GIVES_REASON = re.compile(r"\b(?:because|since|instead|rather than|but|otherwise)\b|[—(]| - ", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Material:
    number: int
    """Of the round, from 0."""
    said: str
    """The assistant's words, without reasoning and without a command that it wrote out."""
    actions: tuple[Action, ...]
    messages: tuple[Authored, ...]
    """The texts in the user's role that follow the reply, each with its author."""
    unanswered: tuple[Call, ...] = ()
    """Calls that have no result, as when a conversation ends in the middle of a round."""

    @property
    def answer(self) -> str:
        """What the assistant said to the user, if it called nothing."""
        return "" if self.actions or self.unanswered else self.said

    @property
    def user_words(self) -> list[str]:
        """What a person typed. Answers and refusals inside results are each action's `user_reply`."""
        return [message.typed for message in self.messages if message.author is Author.USER]

    @cached_property
    def findings(self) -> list[str]:
        """The lines that the assistant said while it worked, less closing sentences that only announce a call."""
        # While it waits for a command, a model mostly says that it is still waiting.
        only_waits = bool(self.actions) and all(action.kind is CallKind.WAIT for action in self.actions)
        if only_waits and len(self.said) < _WAITING_REMARK_CHARS and not _GIVES_REASON.search(self.said):
            return []
        lines = [] if self.answer else map(_without_announcements, self.said.splitlines())
        return [line for line in lines if line]

    @property
    def failures(self) -> list[Action]:
        """Each has its reasons in `outcome`. A call that the user refused is not among them."""
        return [action for action in self.actions if action.failed and not action.is_refused]

    @property
    def commands(self) -> list[Action]:
        """Shell commands that did more than look, and ended with no sign of failure."""
        ran = [action for action in self.actions if action.kind is CallKind.COMMAND]
        return [action for action in ran if not action.failed and not action.output.session]

    @property
    def commits(self) -> list[Commit]:
        return [action.commit for action in self.actions if action.commit]


def _without_announcements(line: str) -> str:
    end = len(line)
    for sentence in reversed(split_sentences(line)):
        if not _ANNOUNCES.match(sentence) or _GIVES_REASON.search(sentence):
            break
        end = line.rindex(sentence, 0, end)
    return line[:end].rstrip()


@per_round
def _of_native_round(round_: Round) -> Material:
    inputs = [message for message in round_.inputs if message.role is not Role.SYSTEM]
    return Material(
        round_.number,
        split_thinking(text_of(round_.said))[1],
        tuple(Action(call, result) for call, result in round_.exchanges if result),
        tuple(text for message in inputs for text in authors_of(message, text_of(round_.said))),
        tuple(call for call, result in round_.exchanges if result is None),
    )


@per_round
def _of_textual_round(round_: Round) -> Material:
    if (exchange := textual_exchange(round_)) is None:
        return _of_native_round(round_)
    return Material(round_.number, split_thinking(exchange.said)[1], (Action(exchange.call, exchange.result),), ())


def material_of(round_: Round, textual: bool) -> Material:
    """`textual` is for an agent without function calling: see `is_textual_agent`."""
    return _of_textual_round(round_) if textual else _of_native_round(round_)


def changes_by_file(actions: Iterable[Action]) -> dict[str, list[Action]]:
    """The actions that changed each file, in order, under the fullest spelling of its path."""
    by_name: dict[str, dict[str, list[Action]]] = {}
    for action in actions:
        for change in action.changes:
            namesakes = by_name.setdefault(re.split(r"[/\\]", change.path)[-1], {})
            known = next((path for path in namesakes if same_file(path, change.path)), change.path)
            namesakes[max(known, change.path, key=len)] = [*namesakes.pop(known, []), action]
    return {path: changed for namesakes in by_name.values() for path, changed in namesakes.items()}
