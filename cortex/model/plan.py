"""What the gateway has decided about a conversation. Replaying it gives the same prefix, byte for byte."""

from __future__ import annotations

import re
from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from archive.pointer import Pointer
from cortex.model.conversation import Call, Message, Result, Round
from cortex.model.view import Note

_LEADING_CD = re.compile(r"^(?:cd [^&\n]*&& )+")


class Place(NamedTuple):
    """One part of a round's inputs."""

    round: int
    key: str
    """The beginning of the round's key, so that the place cannot match a fork's other result."""
    message: int
    part: int


def place(round_: Round, message: int, part: int) -> Place:
    return Place(round_.number, round_.key[:8].hex(), message, part)


@dataclass(frozen=True, slots=True)
class Packet:
    """Stands in for the rounds from `start` up to, not including, `end`."""

    start: int
    end: int
    text: str
    tokens: int
    pointers: tuple[Pointer, ...]
    brief: bool = False
    """It replaces earlier packets, with less detail."""


@dataclass(frozen=True, slots=True)
class ChatCut:
    """What is sent of a chat that is too long. Turns and chunks are counted from the start of the chat."""

    turn: int
    """The question that the cut was made for. From there on, everything is sent."""
    kept: tuple[int, ...]
    """The chunks that are sent of what came before."""
    leaves_room: bool = False
    quoted: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For a later question's turn, the chunks that are quoted before it because the cut had left them out."""


@dataclass(frozen=True, slots=True)
class Plan:
    """The decisions of one request, or of all so far: `then` adds one to another."""

    packets: tuple[Packet, ...] = ()
    working_set: str | None = None
    """Folded text that is still in use. It follows the last packet, and each fold writes it anew."""
    unchanged_to: int = 0
    """The end of the last packet that the latest fold left as it was, with all before it."""
    thinking_from: int = 0
    """Rounds before this one go without their thinking."""
    hidden_from: int = 0
    """Rounds before this one go as the client has them, without their hidden rounds."""
    shown: Mapping[Place, str] = field(default_factory=dict)
    """Text that is sent in place of a result's own."""
    recalls_in_text: bool = False
    """The packets tell the model to recall with a line of text, as it has no recall tool."""
    unspent: int | None = None
    """What the latest fold could have cost besides, without taking the bill past its risk. In uncached tokens."""
    keeps_head: bool = False
    """The tools and the system text are cached for an hour."""
    chat_cut: ChatCut | None = None
    program: str = ""
    """THINK's steps, which follow the first request."""
    stopped: str = ""
    """Why the conversation is no longer rewritten."""

    @classmethod
    def of(cls, revisions: Sequence[Plan]) -> Plan:
        """Later revisions win, and a packet replaces those that it overlaps."""
        newest_first = revisions[::-1]
        return Plan(
            packets=_standing_packets(revisions),
            working_set=next((plan.working_set for plan in newest_first if plan.working_set is not None), None),
            unchanged_to=next((plan.unchanged_to for plan in newest_first if plan.unchanged_to), 0),
            thinking_from=max((plan.thinking_from for plan in revisions), default=0),
            hidden_from=max((plan.hidden_from for plan in revisions), default=0),
            shown={name: text for plan in revisions for name, text in plan.shown.items()},
            recalls_in_text=any(plan.recalls_in_text for plan in revisions),
            unspent=next((plan.unspent for plan in newest_first if plan.unspent is not None), None),
            keeps_head=any(plan.keeps_head for plan in revisions),
            chat_cut=next((plan.chat_cut for plan in newest_first if plan.chat_cut), None),
            program=next((plan.program for plan in newest_first if plan.program), ""),
            stopped=next((plan.stopped for plan in newest_first if plan.stopped), ""),
        )

    def then(self, later: Plan) -> Plan:
        return Plan.of((self, later))

    @property
    def frontier(self) -> int:
        """The first round after the last packet."""
        return self.packets[-1].end if self.packets else 0

    @property
    def rounds_with_shown(self) -> set[int]:
        return {place.round for place in self.shown}

    @property
    def cut_rounds(self) -> set[int]:
        """Those that stay among the packets with some of their results cut short."""
        return {number for number in self.rounds_with_shown if number < self.frontier}

    def __bool__(self) -> bool:
        """Whether it bears on the history that is sent."""
        return bool(
            self.packets
            or self.thinking_from
            or self.hidden_from
            or self.shown
            or self.chat_cut
            or self.program
            or self.stopped
        )


def _standing_packets(revisions: Sequence[Plan]) -> tuple[Packet, ...]:
    """In the order of their rounds, without those that a later one overlaps."""
    packets: list[Packet] = []
    for revision in revisions:
        for new in revision.packets:
            if packets and new.start < packets[-1].end:
                packets = [old for old in packets if old.end <= new.start or new.end <= old.start]
                insort(packets, new, key=lambda packet: packet.start)
            else:
                packets.append(new)
    return tuple(packets)


def _tidied(argument: object) -> object:
    """Claude Code sends a call back without its trailing spaces, its `cd` to the working folder, and some escapes."""
    if not isinstance(argument, str):
        return argument
    return "".join(_LEADING_CD.sub("", argument).replace("\\", "").split())


def _is_same_call(shown: Call, echoed: Call) -> bool:
    """Clients may add or drop arguments that have defaults, so only those that both calls have are compared."""
    if not (isinstance(shown.value, dict) and isinstance(echoed.value, dict)):
        return bool(shown.value == echoed.value)
    names = shown.value.keys() & echoed.value.keys()
    if shown.value and not names:
        return False
    return all(_tidied(shown.value[name]) == _tidied(echoed.value[name]) for name in names)


HiddenEntry = Message | Result | Note


@dataclass(frozen=True, slots=True)
class Origin:
    """Hashes of what the model had been shown when it gave a reply."""

    request: str
    """The history, the system text and the tools, less today's date."""
    wording: str
    """The opening system text, less anything that may be a nonce."""


@dataclass(frozen=True, slots=True)
class Hidden:
    """A reply as it really went, with the rounds that the client never saw."""

    entries: tuple[HiddenEntry, ...]
    """Sent in place of the client's copy of the reply."""
    answers: tuple[Result, ...] = ()
    """The gateway's results for recalls that stood beside the client's calls."""
    shown_calls: tuple[Call, ...] = ()
    origin: Origin | None = None
    """None in records of version 0.1.0."""

    def matches(self, round_: Round) -> bool:
        """Whether the round's calls are those that the client was shown. Ids repeat on some servers."""
        echoed = [part for part in round_.said if isinstance(part, Call)]
        return all(map(_is_same_call, self.shown_calls, echoed))


@dataclass(frozen=True, slots=True)
class State:
    plan: Plan = Plan()
    hidden: Mapping[int, Hidden] = field(default_factory=dict)
    """By round number."""
    idle_s: float = 0
    """Time since the conversation's last request; 0 where that is not known."""
    unrenewed_s: float | None = None
    """Time since the gateway renewed the cache, if it has done so since that request."""
    head_unrenewed_s: float | None = None
    """The same, for the tools and the system text alone."""
    decided_before: bool = False
    """The plan was revised for this very request, which is now being repeated."""
