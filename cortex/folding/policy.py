"""When to fold. A fold rewrites the cache behind it, so it must repay that or be forced by the window."""

from collections.abc import Iterator
from dataclasses import dataclass

from cortex.accounts import Prices
from cortex.folding.excerpts import excerpt_largest
from cortex.folding.fold import Draft, fold, shorten_packets
from cortex.folding.pins import foldable, opens_with_thinking, turn_start
from cortex.folding.steps import step_of
from cortex.plan import Plan
from cortex.tuning import Tuning

_WORKING_SET_TOKENS = 6_000
_NAMES_SHARE = 0.04
# A forced fold must make room for this many rounds of the recent size.
_ROUNDS_OF_ROOM = 4
_ROOM_AFTER_OVERFLOW = 0.8
_LARGEST_RESULT_SHARE = 0.4


@dataclass(frozen=True, slots=True)
class Terms:
    """What one request's folding has to go by. Limits are in estimated tokens of the messages."""

    tuning: Tuning
    prices: Prices
    cold: bool
    binds_thinking: bool
    manual_thinking: bool
    soft_limit: float
    hard_limit: float
    tier_limit: float


def _candidates(draft: Draft, terms: Terms, keep: int, since: int) -> list[int]:
    rounds = draft.conversation.rounds
    end = len(rounds) - keep
    if terms.manual_thinking and draft.tokens <= terms.hard_limit:
        # A packet is a user message, so the round after it opens a turn and must begin with thinking.
        start = turn_start(rounds)
        while end > start and not opens_with_thinking(rounds[end]):
            end -= 1
    whole = [span.round for span in draft.spans if span.round is not None and since <= span.round < end]
    return foldable(rounds, whole, terms.tuning.exclude_tools, terms.manual_thinking)


def _fold(draft: Draft, terms: Terms, numbers: list[int], working_set_tokens: float) -> Draft:
    return fold(draft, numbers, int(min(_WORKING_SET_TOKENS, working_set_tokens))) if numbers else draft


def _to_fit(draft: Draft, terms: Terms) -> Iterator[Draft]:
    """Ever harder measures, each on top of the last."""
    limit, keep = terms.hard_limit, terms.tuning.keep_rounds
    yield (draft := excerpt_largest(draft, limit * _LARGEST_RESULT_SHARE))
    yield (draft := _fold(draft, terms, _candidates(draft, terms, keep, 0), limit / 20))
    yield (draft := shorten_packets(draft, int(limit / 8)))
    for fewer in (6, 4, 2, 1):
        if fewer < keep:
            yield (draft := _fold(draft, terms, _candidates(draft, terms, fewer, 0), 0))
    yield (draft := shorten_packets(draft, 0))
    for share in (4, 8, 16, 32):
        yield (draft := excerpt_largest(draft, limit / share))


def _fit(draft: Draft, terms: Terms) -> tuple[Draft, str]:
    fitting: Draft | None = None
    for tighter in _to_fit(draft, terms):
        if tighter.tokens <= terms.hard_limit * _ROOM_AFTER_OVERFLOW:
            return tighter, "folded to fit the window"
        if fitting is None and tighter.tokens <= terms.hard_limit:
            fitting = tighter
    if fitting:
        return fitting, "folded to fit the window, with little room left"
    return tighter if tighter.tokens < draft.tokens else draft, "what is never folded does not fit the window"


def _rent_or_buy(draft: Draft, terms: Terms) -> tuple[Draft, str]:
    tuning, prices, rounds = terms.tuning, terms.prices, draft.conversation.rounds
    numbers = _candidates(draft, terms, tuning.keep_rounds, 0 if terms.cold else draft.plan.frontier)
    if not numbers:
        return draft, f"no round before the newest {tuning.keep_rounds} can be folded"
    sizes = {span.round: span.tokens for span in draft.spans}
    gains = [sizes[n] * (1 - _NAMES_SHARE) - step_of(rounds[n], draft.textual).tokens for n in numbers]
    gain = sum(gains)
    pressed = draft.tokens > terms.soft_limit
    room = _ROUNDS_OF_ROOM * sum(round_.tokens for round_ in rounds[-10:]) / len(rounds[-10:])
    if terms.binds_thinking and not rounds[-1].ends_turn and not pressed:
        return draft, "this model binds thinking to its prefix, so a fold waits for the user's turn"
    if pressed and gain >= max(room, terms.soft_limit / 8):
        reason = f"the prompt passed {tuning.fold_at:.0%} of the window"
    elif terms.binds_thinking and not rounds[-1].ends_turn:
        return draft, "a fold now would buy too little room"
    elif gain < tuning.min_fold_tokens:
        return draft, f"a fold would remove only about {max(gain, 0):,.0f} tokens"
    elif terms.cold:
        reason = "the cache has gone cold, so the fold is free"
    elif draft.tokens > terms.tier_limit > draft.tokens - gain + room:
        reason = "the prompt is close to a higher price tier"
    else:
        newest = len(rounds) - tuning.keep_rounds
        rent = prices.read * sum(gain * (newest - number) for gain, number in zip(gains, numbers, strict=True))
        behind = sum([size for number, size in sizes.items() if number is not None and number >= numbers[0]])
        rewrite = (prices.write - prices.read) * (behind - gain + _WORKING_SET_TOKENS / 2)
        reason = f"carrying old rounds has cost {rent:,.0f} token-equivalents; a rewrite costs {rewrite:,.0f}"
        if rent < tuning.fold_margin * rewrite:
            return draft, reason
    folded = _fold(draft, terms, numbers, min(gain / 2, terms.soft_limit / 12))
    if folded.tokens + room > terms.soft_limit:
        folded = shorten_packets(folded, int(terms.soft_limit / 6))
    return (folded, reason) if folded.tokens < draft.tokens else (draft, "a packet would be no shorter than its rounds")


def decide_fold(draft: Draft, terms: Terms) -> tuple[Draft, str]:
    folded, reason = _fit(draft, terms) if draft.tokens > terms.hard_limit else _rent_or_buy(draft, terms)
    if terms.binds_thinking and folded.revision.packets:
        folded = folded.revised(Plan(thinking_from=len(draft.conversation.rounds)))
    return folded, reason
