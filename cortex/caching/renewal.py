"""When to keep Anthropic's cache alive through a pause. Bills are in uncached input tokens.

A renewal costs one read of the prompt. If the conversation goes on while the cache lives, it saves a rewrite.
"""

from dataclasses import dataclass

from cortex.caching.lifetime import FIVE_MINUTES, ONE_HOUR, lifetime_of
from cortex.model.accounts import Prices
from cortex.model.prompt import Prompt, ToolChoice
from cortex.settings.profiles import Profile
from cortex.settings.tuning import Tuning

# The margin covers the upload of a large prompt.
_MARGIN_S = 30
# The longer a pause has lasted, the likelier it is to be the end. On recorded pauses, further renewals stop paying
# once they have cost about this share of the rewrite.
_SHARE_OF_REWRITE = 0.3
# Few people come back after an hour, and fewer still after two. So that cache is renewed once, out of savings.
_MOST_FOR_AN_HOUR = 1


@dataclass(frozen=True, slots=True)
class Renewable:
    tokens: int
    lifetime_s: int
    only_head: bool = False
    """The tools and the system text, without the history."""

    @property
    def interval_s(self) -> int:
        return self.lifetime_s - _MARGIN_S


@dataclass(frozen=True, slots=True)
class Balance:
    """A conversation's input bill so far, renewals included."""

    with_gateway: float = 0
    without_gateway: float = 0


def can_renew(prompt: Prompt, profile: Profile, tuning: Tuning) -> bool:
    """Whether a request that asks for no output would keep this prompt cached."""
    options = prompt.options
    if not (tuning.renew_cache and profile.renews_cache and profile.cache_expires):
        return False
    if lifetime_of(prompt, profile).seconds not in (FIVE_MINUTES, ONE_HOUR):
        return False
    if options.only_warms_cache or options.held_on_server:
        return False
    # The provider refuses each of these without output, and the cache would miss without them.
    is_forced = options.tool_choice in (ToolChoice.REQUIRED, ToolChoice.NAMED)
    return not (options.manual_thinking or options.output_schema is not None or is_forced)


def renewals_to_make(renewable: Renewable, prices: Prices, balance: Balance, tuning: Tuning) -> int:
    """The most renewals for one pause. Should the conversation be over, they stay within `renewal_risk` of its bill."""
    each = prices.read * renewable.tokens
    if each <= 0:
        return 0
    expected_to_pay = _SHARE_OF_REWRITE * (prices.write - prices.read) * renewable.tokens
    is_long = renewable.lifetime_s == ONE_HOUR
    risk = 0 if is_long else tuning.renewal_risk
    may_lose = (1 + risk) * balance.without_gateway - balance.with_gateway
    count = max(int(min(expected_to_pay, may_lose) / each), 0)
    return min(count, _MOST_FOR_AN_HOUR) if is_long else count
