"""What to keep cached through the pause after a request."""

from collections.abc import Sequence

from cortex.caching.lifetime import FIVE_MINUTES, lifetime_of
from cortex.caching.renewal import Renewable, can_renew
from cortex.folding.costs import round_gain
from cortex.folding.pins import foldable
from cortex.model.conversation import Call, Part, Thinking
from cortex.model.prompt import Prompt
from cortex.routing.route import Decision, ModelContext, Recall, Route
from cortex.settings.tuning import Tuning

# Some models do not cache a shorter prefix.
_SURELY_CACHED_TOKENS = 4_096
# What a fold leaves of an expired history is written again, which a small gain does not pay for.
_LEAST_SHARE_OF_HISTORY = 0.25


def _is_fold_due(prompt: Prompt, route: Route, model: ModelContext, tuning: Tuning, reply: Sequence[Part]) -> bool:
    """Whether the next request would fold much of the history if its cache were cold."""
    draft = route.draft
    if draft is None or not tuning.fold or route.recall is not Recall.TOOL:
        return False
    has_open_thinking = {Call, Thinking} <= set(map(type, reply))
    if model.profile.binds_thinking and has_open_thinking:
        return False
    rounds = draft.conversation.rounds
    first = max(draft.plan.frontier, draft.conversation.first_seen)
    old = range(first, len(rounds) + 1 - tuning.keep_rounds)
    numbers = foldable(rounds, old, tuning.exclude_tools, keep_opener=False, overflowing=False)
    gain = sum([round_gain(rounds[number], draft.textual) for number in numbers])
    return gain >= max(tuning.min_fold_tokens, _LEAST_SHARE_OF_HISTORY * (route.size.tokens - prompt.head_tokens))


def what_to_renew(
    prompt: Prompt, route: Route, model: ModelContext, tuning: Tuning, reply: Sequence[Part], cached_tokens: int
) -> Renewable | None:
    """None unless the request left a cache that can be renewed, in a conversation that is likely to go on.

    A history that a fold would soon rewrite is left to expire, which makes that fold free.
    """
    is_one_off = not prompt.conversation.rounds and Call not in map(type, reply)
    is_side_request = not route.lasts or route.decision in (Decision.SELECT, Decision.FALLBACK)
    if is_one_off or is_side_request or not cached_tokens or not can_renew(prompt, model.profile, tuning):
        return None
    lifetime_s = lifetime_of(prompt, model.profile).seconds
    if lifetime_s > FIVE_MINUTES or not _is_fold_due(prompt, route, model, tuning, reply):
        return Renewable(cached_tokens, lifetime_s)
    head_tokens = min(round(prompt.head_tokens * model.ratio), cached_tokens)
    lives_an_hour = route.keeps_head or prompt.options.head_lives_an_hour
    if lives_an_hour or not prompt.options.head_is_marked or head_tokens < _SURELY_CACHED_TOKENS:
        return None
    return Renewable(head_tokens, lifetime_s, only_head=True)
