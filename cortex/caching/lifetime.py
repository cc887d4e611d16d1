"""The lifetime that a request buys for its cache, and what is known of that cache after a pause."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from cortex.model.accounts import Prices
from cortex.model.prompt import Prompt
from cortex.settings.profiles import Profile

FIVE_MINUTES = 300
ONE_HOUR = 3_600
# No provider documents a cache that outlives a day.
_SURELY_GONE_S = 86_400


@dataclass(frozen=True, slots=True)
class Lifetime:
    seconds: int
    write_price: float | None = None
    """As a share of the input price, where it is not the model's usual one."""


LONG_LIFETIME = Lifetime(ONE_HOUR, write_price=2.0)
_NAMED = {"1h": LONG_LIFETIME, "12h": Lifetime(43_200, write_price=2.5), "24h": Lifetime(86_400)}


class Warmth(Enum):
    WARM = auto()
    UNKNOWN = auto()
    """The lifetime has passed, but the provider promises it only as a minimum."""
    COLD = auto()


def _name_of_lifetime(prompt: Prompt) -> str:
    """The last marker decides, since it covers the history."""
    if prompt.options.cache_lifetime:
        return prompt.options.cache_lifetime
    markers = prompt.conversation.markers
    marker = markers[-1].get("cache_control") if markers else None
    return str(marker.get("ttl") or "") if isinstance(marker, dict) else ""


def lifetime_of(prompt: Prompt, profile: Profile) -> Lifetime:
    named = _NAMED.get(_name_of_lifetime(prompt))
    if named is None:
        return Lifetime(profile.cache_lifetime)
    return replace(named, seconds=max(named.seconds, profile.cache_lifetime)) if profile.cache_expires else named


def priced_for(prices: Prices, lifetime: Lifetime) -> Prices:
    """With the price of the writes that this request makes."""
    return prices if lifetime.write_price is None else replace(prices, write=lifetime.write_price)


def warmth_after(idle_s: float, lifetime: Lifetime, profile: Profile) -> Warmth:
    if idle_s <= lifetime.seconds:
        return Warmth.WARM
    return Warmth.COLD if profile.cache_expires or idle_s > _SURELY_GONE_S else Warmth.UNKNOWN
