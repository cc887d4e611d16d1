"""What carrying old text has cost, what rewriting it would, and how much a fold may stake. In uncached input tokens."""

from collections.abc import Sequence
from typing import NamedTuple

from cortex.folding.fold import Draft, rounds_of
from cortex.folding.log import Detail, log_tokens
from cortex.model.accounts import Prices
from cortex.model.compose import Span, text_tokens
from cortex.model.conversation import Role
from cortex.model.view import Note


class Removable(NamedTuple):
    tokens: float
    token_rounds: float
    """Each token times the requests that have carried it since it could have left."""


def removable_rounds(draft: Draft, numbers: Sequence[int], keep: int) -> Removable:
    rounds, sizes = draft.conversation.rounds, {span.round: span.tokens for span in draft.spans}
    gains = {n: sizes[n] - log_tokens(rounds[n], draft.textual, Detail.FULL) for n in numbers}
    return Removable(sum(gains.values()), sum([gain * (len(rounds) - keep - n) for n, gain in gains.items()]))


def removable_log(draft: Draft, numbers: Sequence[int], keep: int) -> Removable:
    rounds = draft.conversation.rounds
    gains = {
        n: log_tokens(rounds[n], draft.textual, Detail.FULL) - log_tokens(rounds[n], draft.textual, Detail.MERGED)
        for n in numbers
    }
    return Removable(sum(gains.values()), sum([gain * (len(rounds) - keep - n) for n, gain in gains.items()]))


def cached_tokens(spans: Sequence[Span]) -> int:
    """The newest round is not in the cache yet, so it is paid for with or without a fold."""
    return sum([span.tokens for span in spans[:-1]])


def rewrite_cost(tokens: float, prices: Prices) -> float:
    return (prices.write - prices.read) * tokens


def _is_marked(span: Span) -> bool:
    return any(isinstance(entry, Note) and entry.breakpoint for entry in span.entries[:1])


def extra_cost(before: Draft, after: Draft, prices: Prices, at_breakpoints: bool) -> float:
    """What this one request pays for the change."""
    pairs = enumerate(zip(before.spans, after.spans, strict=False))
    same = next((at for at, (old, new) in pairs if not old.same_as(new)), len(after.spans))
    rewritten = cached_tokens(after.spans[same:])
    if at_breakpoints:  # Such a cache has nothing between the last unchanged marker and the change.
        marked = max((at + 1 for at, span in enumerate(before.spans[:same]) if _is_marked(span)), default=0)
        system = 0 if marked else sum([it.tokens for it in before.conversation.opening if it.role is Role.SYSTEM])
        rewritten = cached_tokens(after.spans[marked:]) - system
    return rewrite_cost(rewritten, prices) - prices.read * (before.tokens - after.tokens)


def stake(draft: Draft, prices: Prices, risk: float, keep: int, overhead: int) -> float:
    """The most that a fold may cost, so that the bill ends at most `risk` above the direct one if it is the last.

    The previous fold may have staked all that it could. Since then each request has added `risk` of its direct
    bill, and what that fold saved on it.
    """
    conversation = draft.conversation
    packets = draft.seen_packets
    since = conversation.rounds[draft.plan.frontier + keep if packets else conversation.first_seen :]
    size, direct = conversation.tokens + overhead, 0.0
    for round_ in reversed(since):
        size -= round_.tokens
        direct += prices.read * size + prices.write * round_.tokens
    if not packets:
        direct += prices.write * size
    # Recalled text is left out: it is a cost that only another fold can end.
    folded = sum([conversation.rounds[number].tokens for number in rounds_of(packets)])
    in_place = sum([packet.tokens for packet in packets]) + text_tokens(draft.plan.working_set or "")
    saved = prices.read * len(since) * max(folded - in_place, 0)
    return risk * direct + saved
