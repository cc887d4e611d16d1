"""The usage of a thread's requests, both ways. Without the gateway it is what the log records, if it records any."""

from dataclasses import dataclass, replace

from cortex.model.accounts import modelled_usage
from cortex.model.prompt import Usage
from cortex.routing.route import ModelContext, Route
from gateway.replay.requests import Received

_RECALL_CALL_TOKENS = 60


@dataclass(frozen=True, slots=True)
class Billing:
    """Of one request."""

    received: Received
    route: Route
    model: ModelContext
    buys_hour: bool
    """The client asks for the one-hour cache."""

    def without_gateway(self, is_warm: bool) -> Usage:
        """`is_warm` is for a log without cache counts: whether a working cache would have held the previous request."""
        recorded = self.received.logged.usage
        if recorded and recorded.cache_read is not None:
            if self.received.prompt.model == (self.received.logged.model or ""):
                return recorded
            return self._usage(recorded, recorded.input, recorded.input - recorded.cache_read)
        output = sum([message.tokens for message in self.received.logged.reply])
        modelled = modelled_usage(self.route.own, self.received.ratio, not is_warm, output)
        counted = recorded or modelled
        return self._usage(counted, counted.input, modelled.cache_write)

    def with_gateway(self, without: Usage, carried_tokens: int) -> Usage:
        """The recorded counts, moved by what the gateway takes out and what it makes the provider write again."""
        own, sent = self.route.own, self.route.size
        total = max(without.input + self._counted(sent.tokens + carried_tokens - own.tokens), 1)
        read = without.cache_read or 0
        uncached = without.input - read + self._counted(sent.fresh - own.fresh)
        # Where the cache missed, the gateway's prompt misses as much, and at worst all but its unchanged head.
        prompt = self.received.prompt
        head = prompt.preamble_tokens + sum([message.tokens for message in prompt.conversation.opening])
        surely_read = min(read, self._counted(min(head, sent.tokens - sent.fresh)))
        return self._like(without, total, min(uncached, total - surely_read) if read else total)

    def recall_round(self, first: Usage, recalled_tokens: int, has_cache: bool) -> Usage:
        """The request that follows a call of the recall tool. Its output is that call, which the gateway caused."""
        added = self._counted(recalled_tokens)
        total = first.input + added
        return replace(self._like(first, total, added if has_cache else total), output=_RECALL_CALL_TOKENS)

    def _counted(self, estimated_tokens: int) -> int:
        return round(estimated_tokens * self.received.ratio)

    def _like(self, other: Usage, total: int, uncached: int) -> Usage:
        """What is not read is written to the cache, but for as much as `other` left outside it."""
        if not other.cache_write:
            return self._usage(other, total, uncached, outside_cache=total)
        return self._usage(other, total, uncached, other.input - (other.cache_read or 0) - other.cache_write)

    def _usage(self, other: Usage, total: int, uncached: int, outside_cache: int = 0) -> Usage:
        uncached = min(max(uncached, 0), total)
        written = max(uncached - max(outside_cache, 0), 0)
        for_an_hour = written if self.buys_hour else 0
        return replace(
            other, input=total, cache_read=total - uncached, cache_write=written, long_cache_write=for_an_hour
        )
