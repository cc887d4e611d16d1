"""Prices and windows: from the user's profile, the upstream's model list, or the genai-prices table, in that order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from genai_prices import Usage, calc_price
from genai_prices.types import TieredPrices

from cortex.model.accounts import Prices
from cortex.settings.profiles import Profile

_MILLION = 1e6


@dataclass(frozen=True, slots=True)
class Listing:
    prices: Prices | None = None
    window: int | None = None


def from_dollars(per_token: Mapping[str, float]) -> Prices | None:
    """Keys: input, output, read, write. A model with no price for a cache read has no cheap cache."""
    if (base := per_token.get("input", 0)) <= 0:
        return None
    read, write, output = ((per_token.get(key) or base) / base for key in ("read", "write", "output"))
    return Prices(read=read, write=max(write, 1), output=output, usd_per_token=base)


@lru_cache(maxsize=256)
def published(model: str, base_url: str = "") -> Listing:
    for provider_url in dict.fromkeys((base_url or None, None)):
        try:
            found = calc_price(Usage(input_tokens=1), model, provider_api_url=provider_url)
        except (LookupError, ValueError):
            continue
        names = {"input": "input_mtok", "output": "output_mtok", "read": "cache_read_mtok", "write": "cache_write_mtok"}
        table = {key: price for key, name in names.items() if (price := getattr(found.model_price, name, None))}
        base = {key: float(price.base if isinstance(price, TieredPrices) else price) for key, price in table.items()}
        prices = from_dollars({key: price / _MILLION for key, price in base.items()})
        tiers = {key: price.tiers[0] for key, price in table.items() if isinstance(price, TieredPrices) and price.tiers}
        if prices and "input" in tiers:
            factors = {key: float(tier.price) / base[key] for key, tier in tiers.items() if base[key]}
            start, output = tiers["input"].start, factors.get("output", 1)
            prices = replace(prices, tier_start=start, tier_input=factors["input"], tier_output=output)
        return Listing(prices, found.model.context_window)
    return Listing()


def with_overrides(prices: Prices, profile: Profile) -> Prices:
    if profile.input_price is not None:
        prices = replace(prices, usd_per_token=profile.input_price / _MILLION)
    if profile.output_price is not None and prices.usd_per_token:
        prices = replace(prices, output=profile.output_price / _MILLION / prices.usd_per_token)
    if profile.cache_read is not None:
        prices = replace(prices, read=profile.cache_read)
    return prices if profile.cache_write is None else replace(prices, write=profile.cache_write)
