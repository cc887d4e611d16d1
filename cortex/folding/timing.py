"""When a fold pays. Bills are in uncached input tokens.

Fold once waiting is no longer cheaper, provided that a conversation which ends right there has lost no more than
`fold_risk` of its bill.
"""

from cortex.folding.costs import (
    Removable,
    extra_cost,
    recall_cost,
    removable_log,
    removable_rounds,
    rewrite_cost,
    stake,
    tokens_to_rewrite,
)
from cortex.folding.excerpts import tokens_beside_instructions
from cortex.folding.fold import Draft, merge_until, rounds_of, shorten_packets, with_working_set
from cortex.folding.limits import (
    FoldLimits,
    candidates,
    fold_rounds,
    working_set_budget,
)
from cortex.folding.waiting import gain_worth_a_fold
from cortex.folding.working_set import working_set_share
from cortex.model.compose import text_tokens
from cortex.model.plan import Plan

# A model that binds its thinking has fewer chances to fold, so each may stake more.
_BOUND_RISK_FACTOR = 1.6
# Before the first fold nothing has been saved that could pay for recalls, so it must save this share of
# one on every request.
_FIRST_GAIN_IN_RECALLS = 0.3
# A fold that costs nothing is worth making at this share of the usual size.
_FREE_FOLD_SHARE = 2 / 3
# A forced fold must make room for this many rounds of the recent size.
_ROUNDS_OF_ROOM = 4


def fold_if_it_pays(draft: Draft, limits: FoldLimits) -> tuple[Draft, str]:
    keep = limits.tuning.keep_rounds
    if draft.tokens <= limits.soft_limit and (reason := _why_to_wait(draft, limits)):
        return draft, reason
    numbers = candidates(draft, limits, keep, since=0 if limits.cold else draft.plan.frontier)
    if not numbers:
        return draft, _why_none(draft, limits)
    gain = removable_rounds(draft, numbers, keep).tokens
    gain += tokens_beside_instructions(draft, numbers, limits.tuning.exclude_tools)
    recent = draft.conversation.rounds[-10:]
    room = _ROUNDS_OF_ROOM * sum([round_.tokens for round_ in recent]) / len(recent)
    if reason := _why_at_any_cost(draft, limits, gain, room):
        folded = _at_any_cost(draft, limits, numbers, gain, room)
    elif reason := _why_to_wait(draft, limits) or _why_too_short(draft, limits, gain):
        return draft, reason
    else:
        folded, reason = _for_the_bill(draft, limits, numbers, gain)
    if folded is not draft and folded.tokens >= draft.tokens:
        return draft, "a packet would be no shorter than its rounds"
    return folded, reason


def _why_to_wait(draft: Draft, limits: FoldLimits) -> str:
    """A fold takes all earlier thinking from a model that binds it, and the call being answered must keep its own."""
    last = draft.conversation.rounds[-1]
    if not limits.binds_thinking or last.ends_turn:
        return ""
    if limits.manual_thinking:
        return "with a thinking budget this model needs the turn's thinking, so a fold waits for the user's turn"
    if last.thinking_tokens:
        return "this model's open call needs its thinking, so a fold waits for a reply without any, or for the user"
    return ""


def _why_none(draft: Draft, limits: FoldLimits) -> str:
    keep = limits.tuning.keep_rounds
    if limits.manual_thinking and len(draft.conversation.rounds) - draft.plan.frontier > keep + 1:
        return "with a thinking budget the round after a packet must open with thinking, and none in this turn does"
    return f"too short to fold: the newest {keep} rounds stay whole, and no other can be folded"


def _why_too_short(draft: Draft, limits: FoldLimits, gain: float) -> str:
    needed: float = limits.tuning.min_fold_tokens
    if needed and not draft.seen_packets and limits.prices.read:
        recall = recall_cost(draft.tokens + limits.overhead - gain, limits.prices)
        needed = max(needed, round(_FIRST_GAIN_IN_RECALLS * recall / limits.prices.read, -3))
    if gain >= needed:
        return ""
    return f"too short to fold: {max(gain, 0):,.0f} of the {needed:,.0f} tokens needed"


def _why_at_any_cost(draft: Draft, limits: FoldLimits, gain: float, room: float) -> str:
    if draft.tokens > limits.soft_limit and gain >= max(room, limits.soft_limit / 8):
        return f"the prompt passed {limits.tuning.fold_at:.0%} of the window"
    if _why_to_wait(draft, limits):
        return ""
    if limits.cold and gain >= limits.tuning.min_fold_tokens * _FREE_FOLD_SHARE:
        return "the cache has gone cold, so the fold is free"
    if gain >= limits.tuning.min_fold_tokens and draft.tokens > limits.tier_limit > draft.tokens - gain + room:
        return "the prompt has reached a higher price tier"
    return ""


def _at_any_cost(draft: Draft, limits: FoldLimits, numbers: list[int], gain: float, room: float) -> Draft:
    folded = _tidied(fold_rounds(draft, limits, numbers), limits)
    if folded.tokens + room > limits.soft_limit:
        folded = shorten_packets(folded, limits.soft_limit / 6)
    folded = with_working_set(folded, working_set_budget(gain, limits))
    if not limits.cold:
        cost = extra_cost(draft, folded, limits.prices, limits.own_markers)
        return folded.revised(Plan(unspent=max(int(_stake(draft, limits) - cost), 0)))
    saved = limits.prices.write * (draft.tokens - folded.tokens)
    # The head is written now in any case, and a user who paused once will pause again. What this fold saves pays.
    premium = limits.head_premium
    if premium is not None and premium <= saved and not draft.plan.keeps_head:
        folded, saved = folded.revised(Plan(keeps_head=True)), saved - premium
    return folded.revised(Plan(unspent=max(int(_stake(draft, limits) + saved), 0)))


def _risk(limits: FoldLimits) -> float:
    return limits.tuning.fold_risk * (_BOUND_RISK_FACTOR if limits.binds_thinking else 1)


def _stake(draft: Draft, limits: FoldLimits) -> float:
    return stake(draft, limits.prices, _risk(limits), limits.tuning.keep_rounds, limits.overhead)


def _for_the_bill(draft: Draft, limits: FoldLimits, numbers: list[int], gain: float) -> tuple[Draft, str]:
    prices, rounds = limits.prices, draft.conversation.rounds
    if not prices.read:
        return draft, "this cache is read for free, so a fold would save nothing"
    held = text_tokens(draft.plan.working_set or "")
    gone = gain + held
    staying = tokens_to_rewrite(draft, numbers[0], limits.own_markers) - gone
    budget = working_set_budget(gain, limits)
    working_set = min(budget, held + sum([working_set_share(rounds[n], draft.textual, len(rounds)) for n in numbers]))
    needed = gain_worth_a_fold(draft, limits, gain, cost=rewrite_cost(staying + working_set, prices))
    if gain < needed:
        return (
            draft,
            f"too early to fold: it would remove {gain:,.0f} tokens, and below {needed:,.0f} waiting costs less",
        )
    most = _stake(draft, limits)
    if rewrite_cost(staying, prices) - prices.read * gone <= most:
        plain = fold_rounds(draft, limits, numbers)
        for folded in (_tidied(plain, limits), plain):
            spare = most - extra_cost(draft, folded, prices, limits.own_markers)
            if spare >= 0:
                folded = with_working_set(folded, min(budget, spare / max(prices.write, 1)))
                unspent = max(int(most - extra_cost(draft, folded, prices, limits.own_markers)), 0)
                return folded.revised(Plan(unspent=unspent)), "resending the old rounds would cost more than this fold"
    return draft, f"too risky to fold: it would add over {_risk(limits):.1%} to the bill if the conversation ended here"


def _has_paid(removable: Removable, cost: float, limits: FoldLimits) -> bool:
    """Whether resending has by now cost as much as removing would."""
    return limits.prices.read * removable.token_rounds >= limits.tuning.fold_margin * cost


def _tidied(folded: Draft, limits: FoldLimits) -> Draft:
    """Fold rounds that were pinned at earlier folds, and merge old logs, if that pays for rewriting every packet."""
    keep, logged = limits.tuning.keep_rounds, limits.tuning.log_rounds
    old_until = len(folded.conversation.rounds) - logged
    left = candidates(folded, limits, keep)
    unmerged = [packet for packet in folded.seen_packets if not packet.brief and packet.end <= old_until]
    if not limits.cold:
        removable = removable_rounds(folded, left, keep) + removable_log(folded, rounds_of(unmerged), logged)
        behind = sum([span.tokens for span in folded.spans[1:] if (span.round or 0) < folded.plan.frontier])
        rewritten = behind - sum(packet.tokens for packet in folded.revision.packets) - removable.tokens
        if not _has_paid(removable, rewrite_cost(rewritten, limits.prices), limits):
            return folded
    return merge_until(fold_rounds(folded, limits, left), old_until)
