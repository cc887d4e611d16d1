"""Turn a client's history and the gateway's state into what is sent. The same inputs always give the same view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from cortex.model.arguments import valid_arguments
from cortex.model.conversation import (
    Call,
    Conversation,
    Message,
    Opaque,
    Result,
    Role,
    Round,
    Text,
    Thinking,
    is_result,
    part_tokens,
    split_thinking,
)
from cortex.model.memo import per_round
from cortex.model.plan import Hidden, Plan, State, place
from cortex.model.view import Edited, Entry, Note
from cortex.text.tokens import MESSAGE_TOKENS, estimate_tokens

_BRIDGE = Note("Understood.", Role.ASSISTANT)

text_tokens = lru_cache(maxsize=64)(estimate_tokens)


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of the view that changes as a whole."""

    entries: Sequence[Entry]
    tokens: int
    round: int | None = None
    """The round that it sends whole, if it does."""

    def same_as(self, other: "Span") -> bool:
        """A cache marker may have moved, but the text is the same."""
        if self is other:
            return True
        first, second = self.entries[:1], other.entries[:1]
        if first and second and isinstance(first[0], Note) and isinstance(second[0], Note):
            return first[0].text == second[0].text
        return self.entries == other.entries


def entry_tokens(entry: Entry) -> int:
    if isinstance(entry, Message):
        return entry.tokens
    if isinstance(entry, Result):
        return text_tokens(entry.text) + MESSAGE_TOKENS + sum(block.tokens for block in entry.attachments)
    if isinstance(entry, Note):
        return text_tokens(entry.text) + MESSAGE_TOKENS
    size = entry.message.tokens
    for position, part in enumerate(entry.message.parts):
        if position in entry.texts:
            size += text_tokens(entry.texts[position]) + MESSAGE_TOKENS - part_tokens(part)
            if isinstance(part, Result):
                size += sum(attachment.tokens for attachment in part.attachments)
        elif entry.drop_thinking and isinstance(part, Thinking):
            size -= part_tokens(part)
    return size


def span_of(entries: Sequence[Entry], number: int | None = None) -> Span:
    return Span(entries, sum(map(entry_tokens, entries)), number)


@per_round
def standing_inputs(round_: Round) -> list[Message]:
    """Inputs that no packet can hold. One system note or image keeps its neighbours too, and so their order."""
    loose = [message for message in round_.inputs if not any(map(is_result, message.parts))]
    has_system_note = any(message.role is Role.SYSTEM for message in loose)
    has_opaque_part = any(isinstance(part, Opaque) for message in loose for part in message.parts)
    return loose if has_system_note or has_opaque_part else []


def _can_lose_thinking(reply: Sequence[Message]) -> bool:
    parts = (part for message in reply for part in message.parts)
    is_needed = any(isinstance(part, Opaque) and part.needs_thinking for part in parts)
    return not is_needed and any(thinking_size(message) for message in reply)


def sendable(reply: Sequence[Message], drop_thinking: bool = False) -> list[Entry]:
    """A reply with broken arguments made valid, as one of them would get every later request refused."""
    drop_thinking = drop_thinking and _can_lose_thinking(reply)
    entries: list[Entry] = []
    for message in reply:
        texts = {}
        for position, part in enumerate(message.parts):
            if isinstance(part, Call) and (arguments := valid_arguments(part)) is not None:
                texts[position] = arguments
            elif drop_thinking and isinstance(part, Text):
                thinking, words = split_thinking(part.text)
                if thinking and words:
                    texts[position] = words
        entries.append(Edited(message, drop_thinking, texts) if texts or drop_thinking else message)
    return entries


def thinking_size(message: Message) -> int:
    """In characters, and never 0 for a message that has a thinking block."""
    size = 0
    for part in message.parts:
        if isinstance(part, Thinking):
            size += max(len(part.text), part.sealed_size, 1)
        elif isinstance(part, Text):
            size += len(split_thinking(part.text)[0])
    return size


@per_round
def _whole(round_: Round) -> Span:
    return span_of([*sendable(round_.reply), *round_.inputs], round_.number)


@per_round
def _without_thinking(round_: Round) -> Span:
    return span_of([*sendable(round_.reply, drop_thinking=True), *round_.inputs], round_.number)


def _shown_inputs(round_: Round, plan: Plan) -> list[Entry]:
    inputs: list[Entry] = []
    for at, message in enumerate(round_.inputs):
        places = {position: place(round_, at, position) for position in range(len(message.parts))}
        texts = {position: plan.shown[name] for position, name in places.items() if name in plan.shown}
        inputs.append(Edited(message, texts=texts) if texts else message)
    return inputs


def _with_answers(inputs: list[Entry], round_: Round, hidden: Hidden) -> list[Entry]:
    """Put each of the gateway's results where its call stood: some templates pair them by order, not by id."""
    last_calls: list[Call] = []
    for entry in hidden.entries:
        if isinstance(entry, Message):
            last_calls += entry.calls
        else:
            last_calls = []
    recall_positions = [at for at, call in enumerate(last_calls) if call not in hidden.shown_calls]
    # For each of the client's results, the input that holds it; and then the place after the last of them.
    slots = [at for at, message in enumerate(round_.inputs) for _ in message.results]
    slots.append(slots[-1] + 1 if slots else 0)
    insertions = []
    for recalls_before, (position, answer) in enumerate(zip(recall_positions, hidden.answers, strict=False)):
        client_calls_before = position - recalls_before
        insertions.append((slots[min(client_calls_before, len(slots) - 1)], answer))
    for slot, answer in reversed(insertions):  # From the end, so that no insertion moves a slot that is still needed.
        inputs.insert(slot, answer)
    return inputs


def _hidden_entries(hidden: Hidden, drop_thinking: bool) -> list[Entry]:
    """The model's replies as they can be sent, with the gateway's results and notes between them."""
    entries: list[Entry] = []
    reply: list[Message] = []
    for entry in hidden.entries:
        if isinstance(entry, Message):
            reply.append(entry)
        else:
            entries += [*sendable(reply, drop_thinking), entry]
            reply = []
    return entries + sendable(reply, drop_thinking)


def _round_span(round_: Round, plan: Plan, hidden: Hidden | None, has_shown: bool) -> Span:
    """A round that is not folded. `has_shown` says that the plan shows one of its results in another form."""
    drop_thinking = round_.number < plan.thinking_from
    if hidden is None and not has_shown:
        return _without_thinking(round_) if drop_thinking else _whole(round_)
    inputs = _shown_inputs(round_, plan)
    if hidden is None:
        return span_of([*sendable(round_.reply, drop_thinking), *inputs], round_.number)
    return span_of([*_hidden_entries(hidden, drop_thinking), *_with_answers(inputs, round_, hidden)], round_.number)


def _needed_again(conversation: Conversation, plan: Plan) -> list[int]:
    """Folded rounds that a round which came later refers to. They are sent after their packet."""
    if not conversation.references:
        return []
    folded = {number for packet in plan.packets for number in range(packet.start, packet.end)}
    needed: set[int] = set()
    for number, earlier in reversed(conversation.references.items()):
        if number not in folded or number in needed:
            needed |= earlier
    return sorted(needed & folded)


def _unseen_for_free(spans: list[Span], conversation: Conversation) -> list[Span]:
    """What stands before a server's compaction is still sent, but it costs nothing, and so is never worth folding."""
    if not conversation.first_seen:
        return spans
    first = next((at for at, span in enumerate(spans) if span.round == conversation.first_seen), 1)
    unseen = [Span(span.entries, tokens=0) for span in spans[1:first]]
    return [Span(spans[0].entries, conversation.opening_tokens), *unseen, *spans[first:]]


def _opening_span(conversation: Conversation, program: str) -> Span:
    """THINK's program follows the user's last message."""
    entries: list[Entry] = list(conversation.opening)
    if program:
        asked = max((at for at, message in enumerate(conversation.opening) if message.role is Role.USER), default=-1)
        entries.insert(asked + 1, Note(program))
    return span_of(entries)


def compose(conversation: Conversation, state: State) -> list[Span]:
    """The history with packets in the place of their rounds, and hidden rounds in the place of their replies."""
    plan, rounds = state.plan, conversation.rounds
    with_shown, needed_again = plan.rounds_with_shown, _needed_again(conversation, plan)

    def whole(start: int, end: int) -> Iterator[Span]:
        for number in range(start, end):
            hidden = state.hidden.get(number) if number >= plan.hidden_from else None
            yield _round_span(rounds[number], plan, hidden, number in with_shown)

    spans = [_opening_span(conversation, plan.program)]
    next_round = 0
    for packet in plan.packets:
        is_last = packet is plan.packets[-1]
        spans += whole(next_round, packet.start)
        # A cache looks back only a short way, so a fold finds what it left unchanged by a marker of its own.
        is_marked = is_last or packet.end == plan.unchanged_to
        spans.append(Span([Note(packet.text, breakpoint=is_marked)], packet.tokens))
        if is_last and plan.working_set:
            spans.append(span_of([Note(plan.working_set)]))
        for number in needed_again:
            if packet.start <= number < packet.end:
                spans += [replace(span, round=None) for span in whole(number, number + 1)]
        last_folded = packet.end - 1
        if last_folded not in needed_again and (standing := standing_inputs(rounds[last_folded])):
            spans.append(span_of(standing))
        next_round = packet.end
    spans += whole(next_round, len(rounds))
    return _unseen_for_free(spans, conversation)


def _role(entry: Entry) -> Role:
    if isinstance(entry, Result):
        return Role.TOOL
    if isinstance(entry, Edited):
        return entry.message.role
    return entry.role


def bridged(entries: Sequence[Entry], alternate_roles: bool) -> list[Entry]:
    """Add a word from the assistant wherever one of the gateway's notes may not follow what stands before it.

    Anthropic wants the assistant after a system message in mid-conversation; some chat templates, after every user.
    """
    joined = list(entries[:1])
    for at, (before, entry) in enumerate(pairwise(entries), 1):
        if type(entry) is Note or type(before) is Note:
            after_system = _role(before) is Role.SYSTEM and any(_role(it) is not Role.SYSTEM for it in entries[:at])
            after_user = alternate_roles and _role(before) in (Role.USER, Role.TOOL)
            if _role(entry) is Role.USER and (after_system or after_user):
                joined.append(_BRIDGE)
        joined.append(entry)
    return joined
