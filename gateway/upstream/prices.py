"""What a model costs: as the provider states it, or by the user's profile, the upstream's list or genai-prices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import genai_prices
from genai_prices.types import ModelPrice, PriceCalculation, TieredPrices

from cortex.model.accounts import Charge, Prices
from cortex.model.prompt import SideCall, Usage
from cortex.routing.route import ModelContext
from cortex.settings.profiles import Profile

_MILLION = 1e6
_NAMES_IN_TABLE = {
    "input": "input_mtok",
    "output": "output_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "long_write": "cache_write_1h_mtok",
}
_NAMES_IN_LIST = {
    "input": "prompt",
    "output": "completion",
    "read": "input_cache_read",
    "write": "input_cache_write",
    "long_write": "input_cache_write_1h",
}
_STANDARD_RATES = frozenset({"", "default", "standard", "auto", "on_demand"})
_WRITE_FOR_12_HOURS = 2.5  # The table has no such price.
_PRICES_HOLD_S = 1_800  # Some change with the time of day.

Rate = tuple[tuple[str, str], ...]
"""What departs from the standard rate, such as (("speed", "fast"),)."""


@dataclass(frozen=True, slots=True)
class Listing:
    prices: Prices | None = None
    window: int | None = None


def _from_dollars(per_token: Mapping[str, float]) -> Prices | None:
    """A model with no price for a cache read has no cheap cache."""
    if (base := per_token.get("input", 0)) <= 0:
        return None
    read, write, output = ((per_token.get(key) or base) / base for key in ("read", "write", "output"))
    prices = Prices(read=read, write=max(write, 1), output=output, usd_per_token=base)
    return replace(prices, long_write=per_token["long_write"] / base) if per_token.get("long_write") else prices


def _with_tier(base: Mapping[str, float], start: int, above: Mapping[str, float]) -> Prices | None:
    prices = _from_dollars(base)
    if prices is None or "input" not in above:
        return prices
    output = above["output"] / base["output"] if base.get("output") and "output" in above else 1
    return replace(prices, tier_start=start, tier_input=above["input"] / base["input"], tier_output=output)


def listed_prices(pricing: Mapping[str, Any]) -> Prices | None:
    """From a model's `pricing` in a list such as OpenRouter's."""

    def per_token(entry: Mapping[str, Any]) -> dict[str, float]:
        return {key: float(entry[name]) for key, name in _NAMES_IN_LIST.items() if entry.get(name)}

    tiers = [it for it in pricing.get("overrides") or () if it.get("min_prompt_tokens")]
    if not tiers:
        return _from_dollars(per_token(pricing))
    lowest = min(tiers, key=lambda tier: tier["min_prompt_tokens"])
    return _with_tier(per_token(pricing), int(lowest["min_prompt_tokens"]), per_token(lowest))


def _table_prices(table: ModelPrice) -> Prices | None:
    base, above, start = {}, {}, 0
    for key, name in _NAMES_IN_TABLE.items():
        price = getattr(table, name, None)
        if isinstance(price, TieredPrices):
            base[key] = float(price.base) / _MILLION
            if price.tiers:
                above[key], start = float(price.tiers[0].price) / _MILLION, price.tiers[0].start
        elif price:
            base[key] = float(price) / _MILLION
    return _with_tier(base, start, above)


def _calculate(
    counts: genai_prices.Usage, model: str, base_url: str, rate: Rate = (), time: float | None = None
) -> PriceCalculation | None:
    """As the provider at this address sells the model, or else as its maker does. None: the table does not say."""
    for provider_url in dict.fromkeys((base_url or None, None)):
        try:
            found = genai_prices.calc_price(
                counts,
                model,
                provider_api_url=provider_url,
                genai_request_timestamp=datetime.fromtimestamp(time, UTC) if time else None,
                price_context=dict(rate),
            )
        except (LookupError, ValueError):
            continue
        # For a rate that it does not know, the library would give the standard price.
        is_own_model = any(found.model is it for it in found.provider.models)
        known = [variant.when for variant in found.model.price_variants or () if is_own_model]
        return found if all({name: value} in known for name, value in rate) else None
    return None


@lru_cache(maxsize=1_024)
def published(model: str, base_url: str = "", rate: Rate = (), time: float | None = None) -> Listing:
    found = _calculate(genai_prices.Usage(input_tokens=1), model, base_url, rate, time)
    listing = Listing(_table_prices(found.model_price), found.model.context_window) if found else Listing()
    if rate and time and listing == published(model, base_url, (), time):
        return published(model, base_url, rate)  # For a date before it listed a rate, the table has the standard price.
    return listing


def with_overrides(prices: Prices, profile: Profile) -> Prices:
    if profile.input_price is not None:
        prices = replace(prices, usd_per_token=profile.input_price / _MILLION)
    if profile.output_price is not None and prices.usd_per_token:
        prices = replace(prices, output=profile.output_price / _MILLION / prices.usd_per_token)
    if profile.cache_read is not None:
        prices = replace(prices, read=profile.cache_read)
    return prices if profile.cache_write is None else replace(prices, write=profile.cache_write)


@dataclass(frozen=True, slots=True)
class Tariff:
    """Prices the replies to one request."""

    model: ModelContext
    asked_for: str
    answered_by: str = ""
    time: float | None = None
    """Of the request. Prices are today's without it."""

    def charge(self, usage: Usage) -> Charge:
        """What one reply cost. It has no price in dollars unless every part of it has one."""
        prices = self._prices(_rate_of(usage))
        if usage.long_lifetime == "12h":
            prices = replace(prices, long_write=_WRITE_FOR_12_HOURS)
        charge = Charge(prices, usage)
        if usage.stated_usd is not None:
            return charge.settled_at(usage.stated_usd)
        if charge.usd is None:
            return charge
        extras = self._extras_usd(usage, prices)
        if extras is None:
            return Charge(replace(prices, usd_per_token=None), usage)
        return charge.settled_at(charge.usd + extras) if extras else charge

    def _listed(self, model: str, rate: Rate) -> Prices | None:
        url = self.model.prices.table_url
        time = self.time and self.time // _PRICES_HOLD_S * _PRICES_HOLD_S
        return None if url is None else published(model, url, rate, time).prices

    @property
    def _name(self) -> str:
        """An alias or a fallback is billed as the model that answered."""
        is_other = self.answered_by not in ("", self.asked_for)
        return self.answered_by if is_other and self._listed(self.answered_by, ()) else self.asked_for

    def _prices(self, rate: Rate) -> Prices:
        listed = self._listed(self._name, ())
        standard = with_overrides(listed, self.model.profile) if listed else self.model.prices
        if not rate:
            return standard
        at_rate = self._listed(self._name, rate)
        if not (listed and listed.usd_per_token and at_rate and at_rate.usd_per_token):
            return replace(standard, usd_per_token=None)
        # A price that the user has set is for the standard rate, and changes as the listed one does.
        usd_per_token = (standard.usd_per_token or 0) * at_rate.usd_per_token / listed.usd_per_token
        return replace(at_rate if standard == listed else standard, usd_per_token=usd_per_token)

    def _extras_usd(self, usage: Usage, prices: Prices) -> float | None:
        """What `Prices` cannot express. The library is slow, so it is asked only about a reply that has any."""
        amounts = [self._side_call_usd(call) for call in usage.side_calls]
        if usage.web_searches or usage.input_audio or usage.output_audio:
            amounts.append(self._beyond_text_usd(usage))
        if prices.is_in_tier(usage):
            amounts.append(self._further_tiers_usd(usage))
        return None if None in amounts else sum(filter(None, amounts))

    def _side_call_usd(self, call: SideCall) -> float | None:
        if call.model in ("", self._name, self.answered_by):
            return self.charge(call.usage).usd
        other = ModelContext(prices=Prices(table_url=self.model.prices.table_url))
        return Tariff(other, call.model, time=self.time).charge(call.usage).usd

    def _further_tiers_usd(self, usage: Usage) -> float:
        """`Prices` knows one tier, in which cached tokens rise as fresh ones do."""
        as_text = replace(usage, web_searches=0, input_audio=0, output_audio=0)
        listed, exact = self._listed(self._name, _rate_of(usage)), self._by_library(as_text)
        if (
            listed is None
            or exact is None
            or self.model.profile.input_price is not None
            or usage.long_lifetime == "12h"
        ):
            return 0
        return round(float(exact.total_price) - (Charge(listed, usage).usd or 0), 12)

    def _by_library(self, usage: Usage) -> PriceCalculation | None:
        counts = genai_prices.Usage(
            input_tokens=usage.input,
            cache_read_tokens=usage.cache_read or None,
            cache_write_tokens=usage.cache_write or None,
            cache_write_1h_tokens=usage.long_cache_write or None,
            output_tokens=usage.output,
            input_audio_tokens=usage.input_audio or None,
            output_audio_tokens=usage.output_audio or None,
            web_searches=usage.web_searches or None,
        )
        url = self.model.prices.table_url
        return None if url is None else _calculate(counts, self._name, url, _rate_of(usage), self.time)

    def _beyond_text_usd(self, usage: Usage) -> float | None:
        whole = self._by_library(usage)
        as_text = self._by_library(replace(usage, web_searches=0, input_audio=0, output_audio=0))
        if whole is None or as_text is None or (usage.web_searches and not whole.model_price.web_searches_kcount):
            return None
        return float(whole.total_price - as_text.total_price)


def _rate_of(usage: Usage) -> Rate:
    terms = ("service_tier", usage.service_tier), ("speed", usage.speed)
    return tuple((name, value) for name, value in terms if value not in _STANDARD_RATES)
