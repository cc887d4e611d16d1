"""Make a fold: the packets that replace some rounds, and the texts that must be stored first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from archive.pointer import pointer_to
from cortex.agents.material import material_of
from cortex.folding.archived import archived_texts
from cortex.folding.attachments import attachment_texts
from cortex.folding.file_log import edits_of
from cortex.folding.log import Detail, log_tokens
from cortex.folding.packet import full_log, runs, write_packet
from cortex.folding.pins import is_protected
from cortex.folding.working_set import prepare_passages, write_working_set
from cortex.model.compose import Span, compose
from cortex.model.conversation import Conversation, Round
from cortex.model.plan import Packet, Plan, State

# A larger round would hold up other requests.
_PREPARED_TOKENS = 20_000
_FINISHED_ROUNDS = 100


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
    def seen_packets(self) -> list[Packet]:
        """Less those that a server's compaction hides from the model."""
        return [packet for packet in self.plan.packets if packet.start >= self.conversation.first_seen]

    @property
    def tokens(self) -> int:
        return sum([span.tokens for span in self.spans])

    def revised(self, revision: Plan, texts: Sequence[str] = ()) -> "Draft":
        state = replace(self.state, plan=self.plan.then(revision))
        spans = compose(self.conversation, state)
        return Draft(self.conversation, self.textual, state, spans, self.revision.then(revision), (*self.texts, *texts))


def prepare(draft: Draft) -> None:
    """Take the newest round apart while no one waits, so that a later decision and its fold find that done."""
    for round_ in draft.conversation.rounds[-2:]:
        if round_.tokens < _PREPARED_TOKENS:
            log_tokens(round_, draft.textual, Detail.FULL)
            log_tokens(round_, draft.textual, Detail.MERGED)
            is_protected(round_, ())
            prepare_passages(round_, draft.textual)
            for action in material_of(round_, draft.textual).actions:
                edits_of(action)


def rounds_of(packets: Iterable[Packet]) -> list[int]:
    return [number for packet in packets for number in range(packet.start, packet.end)]


def _opens_log(run: Sequence[Round], others: Iterable[Packet]) -> bool:
    return all(packet.start > run[0].number for packet in others)


def _write(
    draft: Draft, stretches: Sequence[Sequence[Round]], detail: Detail, others: Sequence[Packet]
) -> list[Packet]:
    packets: list[Packet] = []
    for run in stretches:
        with_head = _opens_log(run, (*others, *packets))
        packets.append(write_packet(draft.conversation.rounds, run, draft.textual, detail, with_head))
    return packets


def _logs(packets: Sequence[Packet], stretches: Sequence[Sequence[Round]], textual: bool) -> list[str]:
    """The full logs that the packets point to."""
    logs = [full_log(run, textual) for run in stretches]
    return [log for log, packet in zip(logs, packets, strict=True) if pointer_to(log) in packet.pointers]


def fold(draft: Draft, numbers: Sequence[int]) -> Draft:
    """The working set goes too, as it lies in the part that is rewritten and may be out of date."""
    rounds, textual = draft.conversation.rounds, draft.textual
    stretches = runs(rounds, numbers)
    packets = _write(draft, stretches, Detail.FULL, draft.seen_packets)
    texts = [archived.text for number in numbers for archived in archived_texts(rounds[number], textual)]
    texts += [text for number in numbers for text in attachment_texts(rounds[number])]
    return draft.revised(Plan(tuple(packets), working_set=""), [*texts, *_logs(packets, stretches, textual)])


def with_working_set(draft: Draft, budget_tokens: float) -> Draft:
    """For a draft that has just been folded; any other has its working set, and keeps it."""
    if draft.revision.working_set is None:
        return draft
    folded = {*rounds_of(draft.plan.packets), *draft.plan.cut_rounds}
    text = write_working_set(draft.conversation.rounds, folded, draft.textual, budget_tokens)
    return draft.revised(Plan(working_set=text)) if text else draft


def merge(draft: Draft, old: Sequence[Packet], detail: Detail = Detail.MERGED) -> Draft:
    """Put packets with less detail in the place of these, if that is shorter."""
    starts = {packet.start for packet in old}
    others = [packet for packet in draft.seen_packets if packet.start not in starts]
    stretches = runs(draft.conversation.rounds, rounds_of(old))
    packets = _write(draft, stretches, detail, others)
    if sum(packet.tokens for packet in packets) >= sum(packet.tokens for packet in old):
        return draft
    return draft.revised(Plan(tuple(packets)), _logs(packets, stretches, draft.textual))


def merge_until(draft: Draft, end: int) -> Draft:
    """Merge the packets before this round. A short merged one joins its neighbours again; a long one is finished."""
    old = [packet for packet in draft.seen_packets if packet.end <= end]
    first = next((at for at, packet in enumerate(old) if not packet.brief), len(old))
    if 0 < first < len(old) and old[first - 1].end - old[first - 1].start < _FINISHED_ROUNDS:
        first -= 1
    return merge(draft, old[first:])


def shorten_packets(draft: Draft, keep_tokens: float) -> Draft:
    """Merge all but the newest packets, so that about `keep_tokens` remain beside the messages in the user's role.

    The newest packets get up to half of that. The latest answers may take as much again, as they are the last to go.
    """
    old, room = draft.seen_packets, keep_tokens
    while old and not old[-1].brief and room - old[-1].tokens >= keep_tokens / 2:
        room -= old.pop().tokens
    bare = merge(draft, old, Detail.USER)
    for detail, allowed in ((Detail.MERGED, room), (Detail.DIALOGUE, room + keep_tokens)):
        merged = merge(draft, old, detail)
        if merged.tokens - bare.tokens <= allowed:
            return merged
    return bare
