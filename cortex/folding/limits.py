"""What one request's folding has to go by, and the steps that every kind of fold shares."""

from dataclasses import dataclass

from cortex.agents.textual import without_lookalikes
from cortex.caching.lifetime import FIVE_MINUTES, Lifetime, Warmth
from cortex.folding.excerpts import cut_beside_instructions
from cortex.folding.fold import Draft, fold
from cortex.folding.pins import foldable, opens_with_thinking, turn_start
from cortex.model.accounts import Prices
from cortex.model.plan import Plan
from cortex.settings.tuning import Tuning

_WORKING_SET_TOKENS = 12_000
_WORKING_SET_SHARE_OF_GAIN = 1 / 3
_SHORT_LIVED_SHARE_OF_GAIN = 1 / 7  # It is written again after more of the pauses.
_LONG_LIVED_SHARE_OF_GAIN = 1 / 24  # It costs more to write.
_WORKING_SET_SHARE_OF_LIMIT = 1 / 12


@dataclass(frozen=True, slots=True)
class FoldLimits:
    """Limits are in estimated tokens of the messages."""

    tuning: Tuning
    prices: Prices
    """With the price of this request's own cache writes."""
    warmth: Warmth
    lifetime: Lifetime
    binds_thinking: bool
    manual_thinking: bool
    own_markers: int | None
    """How many cache markers the gateway may set. None where the cache keeps every prefix."""
    head_premium: float | None
    """What it would cost more to cache the tools and system text for an hour, where that is possible."""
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


def candidates(draft: Draft, limits: FoldLimits, keep: int, since: int = 0, overflowing: bool = False) -> list[int]:
    """The rounds that may be folded, from `since` up to the newest `keep`."""
    rounds = draft.conversation.rounds
    end = len(rounds) - keep
    if limits.manual_thinking and draft.tokens <= limits.hard_limit:
        # A packet is a user message, so the round after it opens a turn and must begin with thinking.
        start = turn_start(rounds)
        while end > start and not opens_with_thinking(rounds[end]):
            end -= 1
    whole = [span.round for span in draft.spans if span.round is not None and since <= span.round < end]
    whole = [number for number in whole if number not in draft.conversation.tied_rounds]
    if draft.textual and whole:
        whole = without_lookalikes(rounds, whole)
    return foldable(rounds, whole, limits.tuning.exclude_tools, limits.manual_thinking, overflowing)


def rounds_to_next_chance(draft: Draft, limits: FoldLimits) -> float:
    """A model that binds its thinking cannot fold while a call that it thought about is being answered."""
    rounds = draft.conversation.rounds
    if not limits.binds_thinking:
        return 0
    chances = sum([round_.ends_turn or not round_.thinking_tokens for round_ in rounds])
    return len(rounds) / max(chances, 1) - 1


def fold_rounds(draft: Draft, limits: FoldLimits, numbers: list[int]) -> Draft:
    if not numbers:
        return draft
    count = len(draft.conversation.rounds)
    draft = cut_beside_instructions(draft, numbers, limits.tuning.exclude_tools)
    folded = fold(draft, numbers)
    return folded.revised(Plan(thinking_from=count)) if limits.binds_thinking else folded


def working_set_budget(gain: float, limits: FoldLimits) -> float:
    share = _WORKING_SET_SHARE_OF_GAIN
    if limits.lifetime.write_price:
        share = _LONG_LIVED_SHARE_OF_GAIN
    elif limits.lifetime.seconds <= FIVE_MINUTES:
        share = _SHORT_LIVED_SHARE_OF_GAIN
    return min(_WORKING_SET_TOKENS, gain * share, limits.soft_limit * _WORKING_SET_SHARE_OF_LIMIT)
