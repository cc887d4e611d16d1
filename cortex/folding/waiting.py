"""Whether a later request would be a cheaper moment for a fold. Bills are in uncached input tokens.

Waiting means resending the old rounds, but also fewer folds over the whole conversation. Much of the near future is
known: the kept rounds become foldable one by one, and a fold rewrites only those that are still kept.
"""

import math
from collections.abc import Sequence

from cortex.folding.costs import recall_cost, rewrite_cost, round_gain
from cortex.folding.fold import Draft
from cortex.folding.limits import FoldLimits, rounds_to_next_chance
from cortex.model.conversation import Round

# Measured on public logs. A short conversation says little about its later rounds, so it starts from the usual size.
_USUAL_ROUND_TOKENS = 1_000
_USUAL_ROUNDS_ASSUMED = 10
_RECENT_ROUNDS = 30
_OUTLIER_TOKENS = 8_000
_REMOVABLE_SHARE = 0.88
_USUAL_NOTES_TOKENS = 2_000  # A packet and a working set.
# The chance, at each request, that a fold becomes needless or free: the conversation ends, or its cache goes cold.
_CHANCE_OF_NO_NEED = 0.04


def _next_round_tokens(rounds: Sequence[Round]) -> float:
    recent = [min(round_.tokens, _OUTLIER_TOKENS) for round_ in rounds[-_RECENT_ROUNDS:]]
    return (sum(recent) + _USUAL_ROUNDS_ASSUMED * _USUAL_ROUND_TOKENS) / (len(recent) + _USUAL_ROUNDS_ASSUMED)


def _cost_per_request(draft: Draft, limits: FoldLimits, gain: float, round_tokens: float) -> float:
    """Of folds and of resending together, if all rounds had this size and folds came at the best interval."""
    prices = limits.prices
    rewritten = (limits.tuning.keep_rounds - 1) * round_tokens + _USUAL_NOTES_TOKENS
    # A fold is followed by about one recall more than its conversation would have had without it.
    fold = rewrite_cost(rewritten, prices) + recall_cost(draft.tokens + limits.overhead - gain, prices)
    return math.sqrt(2 * max(fold, 0) * prices.read * _REMOVABLE_SHARE * round_tokens)


def gain_worth_a_fold(draft: Draft, limits: FoldLimits, gain: float, cost: float) -> float:
    """The tokens that a fold must remove to be better than any of the next few. This one removes `gain` for `cost`."""
    prices, rounds = limits.prices, draft.conversation.rounds
    kept = rounds[-limits.tuning.keep_rounds :]
    round_tokens = _next_round_tokens(rounds)
    spared = (
        limits.tuning.fold_margin * _cost_per_request(draft, limits, gain, round_tokens) + _CHANCE_OF_NO_NEED * cost
    )
    no_chance = int(rounds_to_next_chance(draft, limits))
    leaving = [round_gain(round_, draft.textual) for round_ in kept] + [_REMOVABLE_SHARE * round_tokens] * no_chance
    needed = 0.0
    grown = resent = 0.0
    for waited, tokens in enumerate(leaving, 1):
        resent += grown
        grown += tokens
        if waited > no_chance:
            arrived = kept[-1].tokens + (waited - 1) * round_tokens
            saved_by_waiting = waited * spared + rewrite_cost(grown - arrived, prices) - prices.read * resent
            needed = max(needed, saved_by_waiting / (waited * prices.read))
    return needed
