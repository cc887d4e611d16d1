"""What carrying old text has cost, what rewriting it would, and how much a fold may stake. In uncached input tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

from cortex.folding.fold import Draft, rounds_of
from cortex.folding.log import Detail, log_tokens
from cortex.model.accounts import Prices
from cortex.model.compose import Span, text_tokens
from cortex.model.conversation import Role, Round
from cortex.model.view import Note

_RECALLED_TOKENS = 1_500


@dataclass(frozen=True, slots=True)
class Removable:
    tokens: float
    token_rounds: float
    """Each token times the requests that have carried it since it could have left."""

    def __add__(self, other: "Removable") -> "Removable":
        return Removable(self.tokens + other.tokens, self.token_rounds + other.token_rounds)


def round_gain(round_: Round, textual: bool) -> int:
    """About the tokens that folding it would remove."""
    return round_.tokens - log_tokens(round_, textual, Detail.FULL)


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


def recall_cost(prompt_tokens: float, prices: Prices) -> float:
    """A hidden round reads the prompt once more, and writes what was recalled."""
    return prices.read * prompt_tokens + prices.write * _RECALLED_TOKENS


def _is_marked(span: Span) -> bool:
    return bool(span.entries) and isinstance(first := span.entries[0], Note) and first.breakpoint


def _still_cached(draft: Draft, unchanged: int, own_markers: int | None) -> int:
    """Of the first `unchanged` spans, the tokens that the cache will find after a change to the rest."""
    spans = draft.spans
    if own_markers is None:
        return sum([span.tokens for span in spans[:unchanged]])
    # Such a cache has nothing between the last unchanged marker and the change.
    marked = [at for at, span in enumerate(spans) if _is_marked(span)][::-1]
    if draft.conversation.has_large_opening:
        marked.append(0)
    if usable := [at for at in marked[:own_markers] if at < unchanged]:
        return sum([span.tokens for span in spans[: usable[0] + 1]])
    return sum([message.tokens for message in draft.conversation.opening if message.role is Role.SYSTEM])


def tokens_to_rewrite(draft: Draft, first_round: int, own_markers: int | None) -> int:
    """The cached tokens that a fold from this round on would lose. Every fold writes the working set anew."""
    unchanged = next(at for at, span in enumerate(draft.spans) if span.round == first_round)
    if draft.plan.working_set:
        last_packet = max((at for at, span in enumerate(draft.spans) if _is_marked(span)), default=unchanged)
        unchanged = min(unchanged, last_packet + 1)
    return cached_tokens(draft.spans) - _still_cached(draft, unchanged, own_markers)


def extra_cost(before: Draft, after: Draft, prices: Prices, own_markers: int | None) -> float:
    """What this one request pays for the change."""
    pairs = enumerate(zip(before.spans, after.spans, strict=False))
    unchanged = next((at for at, (old, new) in pairs if not old.same_as(new)), len(after.spans))
    rewritten = max(cached_tokens(after.spans) - _still_cached(before, unchanged, own_markers), 0)
    return rewrite_cost(rewritten, prices) - prices.read * (before.tokens - after.tokens)


def stake(draft: Draft, prices: Prices, risk: float, keep: int, overhead: int) -> float:
    """The most that a fold may cost, so that the bill ends at most `risk` above the direct one if it is the last.

    That is what the previous fold left unspent. Since then each request has added `risk` of its direct bill, and
    what that fold saved on it.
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
    return (draft.plan.unspent or 0) + risk * direct + saved
