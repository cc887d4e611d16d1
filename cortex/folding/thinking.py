"""Retire the thinking of finished turns from rounds that stay. Each batch costs one rewrite, so batches are large."""

from cortex.folding.fold import Draft
from cortex.folding.pins import turn_start
from cortex.model.compose import thinking_size
from cortex.model.conversation import Round
from cortex.model.memo import per_round
from cortex.model.plan import Plan
from cortex.settings.profiles import Profile
from cortex.settings.tuning import Tuning


@per_round
def _size(round_: Round) -> int:
    return sum(map(thinking_size, round_.reply))


def retire_thinking(draft: Draft, tuning: Tuning, profile: Profile) -> Draft:
    wanted = tuning.thinking == "pace" or (tuning.thinking == "auto" and profile.retires_thinking)
    if not wanted or profile.reasoning_field:
        return draft
    rounds = draft.conversation.rounds
    end = turn_start(rounds, tuning.thinking_keep)
    numbers = [span.round for span in draft.spans if span.round is not None]
    gathered = sum(_size(rounds[number]) for number in numbers if draft.plan.thinking_from <= number < end)
    return draft.revised(Plan(thinking_from=end)) if gathered >= max(tuning.thinking_batch, 1) else draft
