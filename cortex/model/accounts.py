"""What a request cost, and what it would have cost the other way. Where in doubt, the gateway gets no credit.

A bill is counted in units of one uncached input token, so that it has meaning for unpriced models too.
"""

from dataclasses import dataclass, replace

from cortex.model.prompt import Usage

# Estimates stray from real counts by far less than this; beyond it the prompt holds something that was not sized.
_LEAST_RATIO, _MOST_RATIO = 0.6, 2.5


@dataclass(frozen=True, slots=True)
class Prices:
    """Shares of the input price."""

    read: float = 0.1
    write: float = 1.0
    output: float = 4.0
    usd_per_token: float | None = None
    tier_start: int | None = None
    """A longer prompt reprices the whole request."""
    tier_input: float = 1.0
    tier_output: float = 1.0
    long_write: float = 2.0
    table_url: str | None = None
    """The address under which the price table is asked about other rates. None where the table does not apply."""

    def is_in_tier(self, usage: Usage) -> bool:
        return self.tier_start is not None and usage.input > self.tier_start

    def read_price(self, usage: Usage) -> float:
        return self.read * (self.tier_input if self.is_in_tier(usage) else 1)

    def input_bill(self, usage: Usage) -> float:
        read, short_write = usage.cache_read or 0, usage.cache_write - usage.long_cache_write
        plain = max(0, usage.input - read - usage.cache_write)
        bill = plain + self.read * read + self.write * short_write + self.long_write * usage.long_cache_write
        return bill * (self.tier_input if self.is_in_tier(usage) else 1)

    def output_bill(self, usage: Usage) -> float:
        return self.output * usage.output * (self.tier_output if self.is_in_tier(usage) else 1)


@dataclass(frozen=True, slots=True)
class Charge:
    """What one reply cost."""

    prices: Prices
    usage: Usage
    fees: float = 0
    """The part of the bill that is for neither input nor output, such as searches."""

    @property
    def input_bill(self) -> float:
        return self.prices.input_bill(self.usage)

    @property
    def output_bill(self) -> float:
        return self.prices.output_bill(self.usage)

    @property
    def bill(self) -> float:
        return self.input_bill + self.output_bill + self.fees

    @property
    def usd(self) -> float | None:
        return None if self.prices.usd_per_token is None else self.bill * self.prices.usd_per_token

    def settled_at(self, usd: float) -> "Charge":
        """A higher amount counts as fees and a lower one as a discount, so that neither swells a saving."""
        price = self.prices.usd_per_token
        if price and usd > self.bill * price:
            return replace(self, fees=usd / price - self.input_bill - self.output_bill)
        return replace(self, prices=replace(self.prices, usd_per_token=usd / self.bill if self.bill else price))


@dataclass(frozen=True, slots=True)
class PromptSize:
    """A prompt's estimated size, and how much of it did not stand in the previous request."""

    tokens: int
    fresh: int


def plausible_ratio(reported: float, estimated: float) -> float:
    return min(max(reported / (estimated or 1), _LEAST_RATIO), _MOST_RATIO)


def modelled_usage(shape: PromptSize, ratio: float = 1.0, cold: bool = False, output: int = 0) -> Usage:
    """The usage that a working prefix cache would report."""
    total = round(shape.tokens * ratio)
    written = total if cold else min(total, round(shape.fresh * ratio))
    return Usage(total, total - written, written, output)


def with_cache_counts(usage: Usage, shape: PromptSize, cold: bool) -> Usage:
    """A provider that reports no cache counts may well have a cache; assuming so makes the saving smaller."""
    if usage.cache_read is not None:
        return usage
    modelled = modelled_usage(shape, usage.input / max(shape.tokens, 1), cold)
    return replace(usage, cache_read=modelled.cache_read, cache_write=0, long_cache_write=0)
