"""What a replay takes for granted about each model: the settings, unless a flag or the log says otherwise."""

from dataclasses import dataclass, field, replace

from cortex.routing.route import ModelContext
from cortex.settings.profiles import Profile
from gateway.settings import Settings
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.prices import with_overrides

HOUR_S = 3_600


@dataclass(frozen=True, slots=True)
class Assumptions:
    """The user's flags."""

    model: str | None = None
    profile: Profile = field(default_factory=Profile)
    """Its set fields override the model's. Given cache prices are flat: they have no tiers."""
    ignore_times: bool = False
    unlogged_tokens: int | None = None
    since: float | None = None


def model_context(model: str, settings: Settings, assumed: Assumptions, largest_prompt: int) -> ModelContext:
    known = ModelFacts(model, settings.upstream or "").context(settings)
    profile = known.profile.model_copy(update=assumed.profile.model_dump(exclude_unset=True))
    prices = with_overrides(known.prices, assumed.profile)
    if assumed.profile.cache_read is not None or assumed.profile.cache_write is not None:
        prices = replace(prices, tier_start=None)
    window = known.window
    if window and known.window_is_guess and not assumed.model and largest_prompt > window:
        window = None  # The log shows that this user had a larger window than the listed one.
    return replace(known, profile=profile, prices=prices, window=window)
