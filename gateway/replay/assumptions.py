"""What a replay takes for granted about each model: the settings, unless a flag or the log says otherwise."""

from dataclasses import dataclass, field, replace

from cortex.routing.route import ModelContext
from cortex.settings.profiles import Profile
from gateway.settings import Settings
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.prices import with_overrides


@dataclass(frozen=True, slots=True)
class Assumptions:
    """The user's flags."""

    model: str | None = None
    profile: Profile = field(default_factory=Profile)
    """Its set fields override the model's. Given cache prices are flat: they have no tiers."""
    ignore_times: bool = False
    unlogged_tokens: int | None = None
    since: float | None = None
    has_api_key: bool = False
    """Even with the one-hour cache, which is otherwise taken for a subscription's."""


def model_context(
    model: str, settings: Settings, assumed: Assumptions, largest_prompt: int, is_recorded: bool
) -> ModelContext:
    """`is_recorded`: the log has this request's counts, which no assumed lifetime can change."""
    known = ModelFacts(model, settings.upstream or "").context(settings)
    given = assumed.profile.model_dump(exclude_unset=True, exclude={"cache_lifetime"} if is_recorded else None)
    # A model whose cache can be renewed caches at its client's markers, which logs leave out.
    marks = {"cache_breakpoints": True} if known.profile.renews_cache else {}
    profile = known.profile.model_copy(update=marks | given)
    prices = with_overrides(known.prices, assumed.profile)
    if assumed.profile.cache_read is not None or assumed.profile.cache_write is not None:
        prices = replace(prices, tier_start=None, table_url=None)
    window = known.window
    if window and known.window_is_guess and not assumed.model and largest_prompt > window:
        window = None  # The log shows that this user had a larger window than the listed one.
    return replace(known, profile=profile, prices=prices, window=window)
