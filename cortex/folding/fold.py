"""Make a fold: the packets that replace some rounds, and the texts that must be stored first."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from cortex.compose import Span, compose
from cortex.conversation import Conversation
from cortex.folding.packet import runs, write_brief_packet, write_packet
from cortex.folding.steps import step_of
from cortex.folding.working_set import write_working_set
from cortex.names import names_in
from cortex.plan import Packet, Plan, State


@dataclass(frozen=True)
class Draft:
    """A request's view while the router works on it."""

    conversation: Conversation
    textual: bool
    state: State
    spans: Sequence[Span]
    revision: Plan = field(default_factory=Plan)
    """What this request has added to the plan."""
    texts: tuple[str, ...] = ()
    """What the revision points to."""

    @property
    def plan(self) -> Plan:
        return self.state.plan

    @property
    def tokens(self) -> int:
        return sum([span.tokens for span in self.spans])

    def revised(self, revision: Plan, texts: Sequence[str] = ()) -> "Draft":
        state = replace(self.state, plan=self.plan.then(revision))
        spans = compose(self.conversation, state)
        return Draft(self.conversation, self.textual, state, spans, self.revision.then(revision), (*self.texts, *texts))


@lru_cache(maxsize=256)
def _shown_names(packet: Packet) -> frozenset[str]:
    return frozenset(names_in(packet.text))


def fold(draft: Draft, numbers: Sequence[int], working_set_tokens: int) -> Draft:
    rounds, textual, earlier = draft.conversation.rounds, draft.textual, draft.plan.packets
    seen = {name for packet in earlier for name in _shown_names(packet)}
    packets: list[Packet] = []
    for run in runs(rounds, numbers):
        first = not packets and not (earlier and earlier[0].start < run[0].number)
        packets.append(write_packet(run, textual, first, seen))
    folded = {number for packet in (*earlier, *packets) for number in range(packet.start, packet.end)}
    working_set = write_working_set(rounds, folded, textual, working_set_tokens)
    texts = [item.text for number in numbers for item in step_of(rounds[number], textual).items]
    return draft.revised(Plan(tuple(packets), working_set), texts)


def shorten_packets(draft: Draft, keep_tokens: int) -> Draft:
    """Fold the packets themselves, but for the newest that fit in `keep_tokens`."""
    old = list(draft.plan.packets)
    while old and not old[-1].brief and old[-1].tokens <= keep_tokens:
        keep_tokens -= old.pop().tokens
    if all(packet.brief for packet in old):
        return draft
    numbers = [number for packet in old for number in range(packet.start, packet.end)]
    stretches = runs(draft.conversation.rounds, numbers)
    written = [write_brief_packet(run, draft.textual, run is stretches[0]) for run in stretches]
    return draft.revised(Plan(tuple(packet for packet, _ in written)), [log for _, log in written])
