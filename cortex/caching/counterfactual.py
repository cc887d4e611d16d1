"""The usage of the request that was not sent. Reported counts settle what the clock leaves in doubt."""

from dataclasses import dataclass

from cortex.caching.lifetime import Warmth
from cortex.model.accounts import PromptSize, plausible_ratio
from cortex.model.prompt import Usage

_RECALL_CALL_TOKENS = 60


@dataclass(frozen=True, slots=True)
class Head:
    """The tools and the system text, which conversations may share."""

    tokens: int = 0
    is_warm: bool = False
    """Some request of a client's has used it within the cache's lifetime."""


@dataclass(frozen=True, slots=True)
class Side:
    """One of the two requests: with the gateway, or without it."""

    size: PromptSize
    warmth: Warmth = Warmth.WARM
    keeps_head: bool = False
    """Its head is cached for longer than the rest."""
    buys_head: bool = False
    """That longer entry is not there yet, or no longer, so this request writes it."""


def _was_gone(usage: Usage, sent: Side, head_tokens: float) -> bool:
    """Whether the history had left the cache, by the clock and by the counts."""
    read = usage.cache_read or 0
    if sent.warmth is Warmth.COLD:
        return read <= 1.5 * head_tokens
    # A fold misses the history in any case. Only a missed head shows that the cache was gone.
    return sent.warmth is Warmth.UNKNOWN and not read


def _uncached(usage: Usage, sent: Side, other: Side, head: Head, total: int, ratio: float) -> float:
    read, head_tokens = usage.cache_read or 0, head.tokens * ratio
    if other.warmth is Warmth.COLD and (sent.warmth is Warmth.WARM or (sent.keeps_head and read)):
        return total - min(head_tokens, read) if head.is_warm else total
    if other.warmth is Warmth.WARM and sent.warmth is Warmth.COLD:
        return other.size.fresh * ratio
    if _was_gone(usage, sent, head_tokens):
        finds_head = other.keeps_head and not other.buys_head
        return total - max(read, head_tokens) if finds_head else total - read
    if sent.size.fresh > other.size.fresh:
        # The gateway rewrote the prefix, so every miss is laid at its door.
        return min(usage.input - read, other.size.fresh * ratio)
    if 2 * read < (sent.size.tokens - sent.size.fresh) * ratio:
        # What was read beyond the head is history, which a shorter prompt may not hold.
        return max(total - read, min(usage.input - read, total - head_tokens))
    return usage.input - read + (other.size.fresh - sent.size.fresh) * ratio


def projected_usage(usage: Usage, sent: Side, other: Side, head: Head) -> Usage:
    """The usage of the `other` request, from the provider's counts for the one that was `sent`."""
    if sent == other:
        return usage
    ratio = plausible_ratio(usage.input, sent.size.tokens)
    total = max(1, usage.input + round((other.size.tokens - sent.size.tokens) * ratio))
    uncached = min(max(round(_uncached(usage, sent, other, head, total, ratio)), 0), total)
    written = uncached if usage.cache_write else 0
    read, long_written = total - uncached, 0
    # An hour's head beside a five-minute history is the gateway's doing, and says nothing of the client's writes.
    if usage.long_cache_write and not sent.keeps_head:
        long_written = written
    elif other.buys_head:
        long_written = min(max(round(head.tokens * ratio) - read, 0), written)
    return Usage(total, read, written, usage.output, long_written)


def recall_usage(first: Usage, added_tokens: int, has_cache: bool, buys_hour: bool) -> Usage:
    """Of the round that a recall adds to the `first`. Its output is the model's call of the recall tool."""
    total = first.input + added_tokens
    uncached = added_tokens if has_cache else total
    written = uncached if first.cache_write else 0
    return Usage(total, total - uncached, written, _RECALL_CALL_TOKENS, long_cache_write=written if buys_hour else 0)
