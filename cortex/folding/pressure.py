"""Make a prompt fit its window, giving up as little as that takes."""

from collections.abc import Iterator

from cortex.folding.excerpts import excerpt_largest
from cortex.folding.fold import Draft, shorten_packets, with_working_set
from cortex.folding.limits import FoldLimits, candidates, fold_rounds, working_set_budget
from cortex.folding.timing import fold_if_it_pays
from cortex.model.plan import Plan

_ROOM_AFTER_OVERFLOW = 0.8
_LARGEST_RESULT_SHARE = 0.4
_SMALLEST_EXCERPT = 200
_FEWER_ROUNDS_FROM = 6


def _ever_smaller(draft: Draft, limits: FoldLimits) -> Iterator[Draft]:
    """Ever harder measures, each on top of the last."""
    limit, keep = limits.hard_limit, limits.tuning.keep_rounds
    draft = excerpt_largest(draft, max(limit * _LARGEST_RESULT_SHARE, _SMALLEST_EXCERPT))
    yield draft
    draft = shorten_packets(fold_rounds(draft, limits, candidates(draft, limits, keep)), limit / 6)
    yield draft
    for fewer in (keep, *range(min(keep - 1, _FEWER_ROUNDS_FROM), 0, -1)):
        draft = fold_rounds(draft, limits, candidates(draft, limits, fewer, overflowing=True))
        yield draft
    draft = shorten_packets(draft, 0)
    yield draft
    if draft.state.hidden:  # Recalled text can be asked for again, so it gives way before fresh text does.
        draft = draft.revised(Plan(hidden_from=len(draft.conversation.rounds)))
        yield draft
    for share in (4, 8, 16, 32):
        draft = excerpt_largest(draft, max(limit / share, _SMALLEST_EXCERPT))
        yield draft


def fold_to_fit(draft: Draft, limits: FoldLimits) -> tuple[Draft, str]:
    tried: list[Draft] = []
    roomy = limits.hard_limit * _ROOM_AFTER_OVERFLOW
    for smaller in _ever_smaller(draft, limits):
        if smaller.tokens <= roomy:
            spare = min(roomy - smaller.tokens, working_set_budget(draft.tokens - smaller.tokens, limits))
            return with_working_set(smaller, spare), "folded to fit the window"
        tried.append(smaller)
    if fitting := next((smaller for smaller in tried if smaller.tokens <= limits.hard_limit), None):
        return fitting, "folded to fit the window, with little room left"
    # The limit cannot be met, so fresh text is given up only if that makes the request possible at all.
    gentle, _ = fold_if_it_pays(draft, limits)
    possible = next((option for option in (gentle, *tried) if option.tokens <= limits.window), gentle)
    return possible, "what is never folded does not fit the limit"
