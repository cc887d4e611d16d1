"""When to fold. A fold rewrites the cache behind it, so it must repay that or be forced by the window."""

from collections.abc import Iterator
from dataclasses import dataclass

from cortex.agents.textual import without_lookalikes
from cortex.caching.lifetime import Warmth
from cortex.folding.costs import (
    Removable,
    cached_tokens,
    extra_cost,
    removable_log,
    removable_rounds,
    rewrite_cost,
    stake,
)
from cortex.folding.excerpts import excerpt_largest
from cortex.folding.fold import Draft, fold, merge, rounds_of, shorten_packets, with_working_set
from cortex.folding.pins import foldable, opens_with_thinking, turn_start
from cortex.folding.working_set import working_set_share
from cortex.model.accounts import Prices
from cortex.model.compose import text_tokens
from cortex.model.plan import Plan
from cortex.settings.tuning import Tuning

_WORKING_SET_TOKENS = 12_000
# Before the first fold there are no savings that could pay for a recall, so it waits for a clear gain.
_FIRST_FOLD_FACTOR = 2
# A model that binds its thinking folds only as a turn begins: chances are few, and more requests nearly always follow.
_BOUND_RISK_FACTOR = 4
# A forced fold must make room for this many rounds of the recent size.
_ROUNDS_OF_ROOM = 4
_ROOM_AFTER_OVERFLOW = 0.8
_LARGEST_RESULT_SHARE = 0.4
_SMALLEST_EXCERPT = 200


@dataclass(frozen=True, slots=True)
class FoldLimits:
    """What one request's folding has to go by. Limits are in estimated tokens of the messages."""

    tuning: Tuning
    prices: Prices
    warmth: Warmth
    binds_thinking: bool
    manual_thinking: bool
    caches_at_breakpoints: bool
    soft_limit: float
    hard_limit: float
    tier_limit: float
    window: float
    """With no room kept for an answer, and whatever the budget."""
    overhead: int
    """Tokens that every request carries outside its messages."""

    @property
    def cold(self) -> bool:
        return self.warmth is Warmth.COLD


def _candidates(draft: Draft, limits: FoldLimits, keep: int, since: int, overflowing: bool = False) -> list[int]:
    rounds = draft.conversation.rounds
    end = len(rounds) - keep
    if limits.manual_thinking and draft.tokens <= limits.hard_limit:
        # A packet is a user message, so the round after it opens a turn and must begin with thinking.
        start = turn_start(rounds)
        while end > start and not opens_with_thinking(rounds[end]):
            end -= 1
    whole = [span.round for span in draft.spans if span.round is not None and since <= span.round < end]
    whole = [number for number in whole if number not in draft.conversation.tied_rounds]
    whole = without_lookalikes(rounds, whole) if draft.textual and whole else whole
    return foldable(rounds, whole, limits.tuning.exclude_tools, limits.manual_thinking, overflowing)


def _rounds_to_next_chance(draft: Draft, limits: FoldLimits) -> float:
    """A model that binds its thinking cannot fold again until its turn is over."""
    rounds = draft.conversation.rounds
    return len(rounds) / max(sum([round_.ends_turn for round_ in rounds]), 1) if limits.binds_thinking else 0


def _log_rounds(draft: Draft, limits: FoldLimits) -> int:
    """Logs that will be old by the next chance count as old now."""
    return max(limits.tuning.keep_rounds, int(limits.tuning.log_rounds - _rounds_to_next_chance(draft, limits)))


def _fold(draft: Draft, limits: FoldLimits, numbers: list[int]) -> Draft:
    if not numbers:
        return draft
    folded = fold(draft, numbers, len(draft.conversation.rounds) - _log_rounds(draft, limits))
    return folded.revised(Plan(thinking_from=len(draft.conversation.rounds))) if limits.binds_thinking else folded


def _to_fit(draft: Draft, limits: FoldLimits) -> Iterator[Draft]:
    """Ever harder measures, each on top of the last."""
    limit, keep = limits.hard_limit, limits.tuning.keep_rounds
    yield (draft := excerpt_largest(draft, max(limit * _LARGEST_RESULT_SHARE, _SMALLEST_EXCERPT)))
    yield (draft := shorten_packets(_fold(draft, limits, _candidates(draft, limits, keep, 0)), limit / 6))
    for fewer in (keep, *range(min(keep - 1, 6), 0, -1)):
        yield (draft := _fold(draft, limits, _candidates(draft, limits, fewer, 0, overflowing=True)))
    yield (draft := shorten_packets(draft, 0))
    if draft.state.hidden:  # Recalled text can be asked for again, so it gives way before fresh text does.
        yield (draft := draft.revised(Plan(hidden_from=len(draft.conversation.rounds))))
    for share in (4, 8, 16, 32):
        yield (draft := excerpt_largest(draft, max(limit / share, _SMALLEST_EXCERPT)))


def _fit(draft: Draft, limits: FoldLimits) -> tuple[Draft, str]:
    tried: list[Draft] = []
    roomy = limits.hard_limit * _ROOM_AFTER_OVERFLOW
    for tighter in _to_fit(draft, limits):
        if tighter.tokens <= roomy:
            spare = min(roomy - tighter.tokens, _working_set_tokens(draft.tokens - tighter.tokens, limits))
            return with_working_set(tighter, spare), "folded to fit the window"
        tried.append(tighter)
    if fitting := next((tighter for tighter in tried if tighter.tokens <= limits.hard_limit), None):
        return fitting, "folded to fit the window, with little room left"
    # The limit cannot be met, so fresh text is given up only if that makes the request possible at all.
    gentle = _by_choice(draft, limits)[0]
    possible = next((option for option in (gentle, *tried) if option.tokens <= limits.window), gentle)
    return possible, "what is never folded does not fit the limit"


def _pays(removable: Removable, rewritten_tokens: float, limits: FoldLimits) -> tuple[bool, str]:
    """Rent or buy: rewrite once carrying has cost as much as the rewrite will."""
    rent, rewrite = limits.prices.read * removable.token_rounds, rewrite_cost(rewritten_tokens, limits.prices)
    reason = f"carrying old rounds has cost {rent:,.0f} token-equivalents; a rewrite costs {rewrite:,.0f}"
    return rent >= limits.tuning.fold_margin * rewrite, reason


def _tidied(folded: Draft, limits: FoldLimits) -> Draft:
    """Fold rounds that were pinned at earlier folds, and merge old logs, if that pays for rewriting every packet."""
    tuning, count, log_rounds = limits.tuning, len(folded.conversation.rounds), _log_rounds(folded, limits)
    left = _candidates(folded, limits, tuning.keep_rounds, 0)
    old = [packet for packet in folded.seen_packets if not packet.brief and packet.end <= count - log_rounds]
    parts = removable_rounds(folded, left, tuning.keep_rounds), removable_log(folded, rounds_of(old), log_rounds)
    removable = Removable(*map(sum, zip(*parts, strict=True)))
    behind = sum([span.tokens for span in folded.spans[1:] if (span.round or 0) < folded.plan.frontier])
    rewritten = behind - sum(packet.tokens for packet in folded.revision.packets) - removable.tokens
    pays, _ = _pays(removable, 0 if limits.cold else rewritten, limits)
    return merge(_fold(folded, limits, left), old) if pays else folded


def _working_set_tokens(gain: float, limits: FoldLimits) -> float:
    return min(_WORKING_SET_TOKENS, gain / 2, limits.soft_limit / 12)


def _for_the_bill(draft: Draft, limits: FoldLimits, numbers: list[int], removable: Removable) -> tuple[Draft, str]:
    tuning, prices, rounds = limits.tuning, limits.prices, draft.conversation.rounds
    first = next(at for at, span in enumerate(draft.spans) if span.round == numbers[0])
    staying = cached_tokens(draft.spans[first:]) - removable.tokens
    held = text_tokens(draft.plan.working_set or "")
    budget = _working_set_tokens(removable.tokens, limits)
    working_set = min(budget, held + sum([working_set_share(rounds[n], draft.textual, len(rounds)) for n in numbers]))
    risk = tuning.fold_risk * (_BOUND_RISK_FACTOR if limits.binds_thinking else 1)
    waiting = removable.tokens * _rounds_to_next_chance(draft, limits)
    removable = Removable(removable.tokens, removable.token_rounds + waiting)
    pays, reason = _pays(removable, staying + working_set, limits)
    if not pays:
        return draft, reason
    most = stake(draft, prices, risk, tuning.keep_rounds, limits.overhead)
    if rewrite_cost(staying, prices) - prices.read * (removable.tokens + held) <= most:
        folded = _fold(draft, limits, numbers)
        for option in (_tidied(folded, limits), folded):
            if (spare := most - extra_cost(draft, option, prices, limits.caches_at_breakpoints)) >= 0:
                return with_working_set(option, min(budget, spare / max(prices.write, 1))), reason
    return draft, f"a fold would add over {risk:.1%} to the bill if the conversation ended here"


def _urgency(draft: Draft, limits: FoldLimits, gain: float, room: float) -> str:
    """Why to fold whatever a rewrite costs, if there is a reason."""
    if draft.tokens > limits.soft_limit and gain >= max(room, limits.soft_limit / 8):
        return f"the prompt passed {limits.tuning.fold_at:.0%} of the window"
    if gain < limits.tuning.min_fold_tokens or _must_wait(draft, limits):
        return ""
    if limits.cold:
        return "the cache has gone cold, so the fold is free"
    near_tier = draft.tokens > limits.tier_limit > draft.tokens - gain + room
    return "the prompt is close to a higher price tier" if near_tier else ""


def _must_wait(draft: Draft, limits: FoldLimits) -> bool:
    return limits.binds_thinking and not draft.conversation.rounds[-1].ends_turn


def _by_choice(draft: Draft, limits: FoldLimits) -> tuple[Draft, str]:
    tuning, recent = limits.tuning, draft.conversation.rounds[-10:]
    numbers = _candidates(draft, limits, tuning.keep_rounds, 0 if limits.cold else draft.plan.frontier)
    if not numbers:
        return draft, f"no round before the newest {tuning.keep_rounds} can be folded"
    removable = removable_rounds(draft, numbers, tuning.keep_rounds)
    room = _ROUNDS_OF_ROOM * sum([round_.tokens for round_ in recent]) / len(recent)
    if reason := _urgency(draft, limits, removable.tokens, room):
        folded = _tidied(_fold(draft, limits, numbers), limits)
        if folded.tokens + room > limits.soft_limit:
            folded = shorten_packets(folded, limits.soft_limit / 6)
        folded = with_working_set(folded, _working_set_tokens(removable.tokens, limits))
    elif _must_wait(draft, limits):
        return draft, "this model binds thinking to its prefix, so a fold waits for the user's turn"
    elif removable.tokens < tuning.min_fold_tokens * (1 if draft.seen_packets else _FIRST_FOLD_FACTOR):
        return draft, f"a fold would remove only about {max(removable.tokens, 0):,.0f} tokens"
    else:
        folded, reason = _for_the_bill(draft, limits, numbers, removable)
    if folded is not draft and folded.tokens >= draft.tokens:
        return draft, "a packet would be no shorter than its rounds"
    return folded, reason


def decide_fold(draft: Draft, limits: FoldLimits) -> tuple[Draft, str]:
    """Fold as far as the window demands, or else where that pays. Gives the same draft if it does neither, and why."""
    folded, reason = _fit(draft, limits) if draft.tokens > limits.hard_limit else _by_choice(draft, limits)
    if folded.revision.packets:
        changed = folded.revision.packets[0].start
        unchanged_to = max((packet.end for packet in draft.plan.packets if packet.end <= changed), default=0)
        folded = folded.revised(Plan(unchanged_to=unchanged_to, recalls_in_text=draft.textual))
    newest = len(draft.conversation.rounds) - 1
    changes_prefix = folded.revision.packets or folded.revision.rounds_with_shown - {newest}
    if limits.binds_thinking and (changes_prefix or folded.revision.hidden_from):
        folded = folded.revised(Plan(thinking_from=len(draft.conversation.rounds)))
    return folded, reason
