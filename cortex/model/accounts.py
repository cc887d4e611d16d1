"""What a request cost, and what it would have cost the other way. Where in doubt, the gateway gets no credit.

A bill is counted in units of one uncached input token, so that it has meaning for unpriced models too.
"""

from dataclasses import dataclass

from cortex.model.prompt import Usage

_LONG_WRITE_PRICE = 2.0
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

    def _in_tier(self, usage: Usage) -> bool:
        return self.tier_start is not None and usage.input > self.tier_start

    def input_bill(self, usage: Usage) -> float:
        read, short_write = usage.cache_read or 0, usage.cache_write - usage.long_cache_write
        plain = max(0, usage.input - read - usage.cache_write)
        bill = plain + self.read * read + self.write * short_write + _LONG_WRITE_PRICE * usage.long_cache_write
        return bill * (self.tier_input if self._in_tier(usage) else 1)

    def output_bill(self, usage: Usage) -> float:
        return self.output * usage.output * (self.tier_output if self._in_tier(usage) else 1)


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
    return Usage(usage.input, modelled.cache_read, 0, usage.output)
