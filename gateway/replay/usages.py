"""The usage of one request, both ways. Without the gateway it is what the log records, if it records any."""

from dataclasses import dataclass

from cortex.caching.counterfactual import Head, Side, projected_usage, recall_usage
from cortex.caching.lifetime import Warmth
from cortex.model.accounts import PromptSize, modelled_usage
from cortex.model.prompt import Usage
from cortex.routing.route import Route
from gateway.replay.requests import Received


@dataclass(frozen=True, slots=True)
class Usages:
    received: Received
    route: Route
    buys_hour: bool
    """The client asks for the one-hour cache."""

    def without_gateway(self, is_cached: bool) -> Usage:
        """`is_cached` is for a log without cache counts: whether a working cache would hold the previous request."""
        logged = self.received.logged
        if logged.usage and logged.usage.cache_read is not None:
            if self.received.prompt.model == (logged.model or ""):
                return logged.usage
            # At another model's prices, only the counts carry over.
            return self._written(logged.usage.input, logged.usage.input - logged.usage.cache_read, logged.usage.output)
        output = sum([message.tokens for message in logged.reply])
        modelled = modelled_usage(self.route.own, self.received.ratio, not is_cached, output)
        counted = logged.usage or modelled
        return self._written(counted.input, modelled.cache_write, counted.output)

    def with_gateway(self, without: Usage, carried_tokens: int) -> Usage:
        """Moved by what the gateway takes out and what it makes the provider write again, as in observe mode."""
        route, prompt = self.route, self.received.prompt
        # Recorded counts already lack any old thinking that the provider does not bill, and so does the preamble.
        unbilled = prompt.tokens - route.own.tokens if self.received.logged.usage else 0
        own = PromptSize(route.own.tokens + unbilled, route.own.fresh)
        sent = PromptSize(route.size.tokens + unbilled + carried_tokens, route.size.fresh)
        # A renewal is of no use to a request that would not have found its prefix anyway.
        warmth = route.warmth if self.received.extends_previous else route.own_warmth
        own_warmth = route.own_warmth
        if not self.received.logged.usage and own_warmth is Warmth.UNKNOWN:
            warmth = own_warmth = Warmth.COLD
        with_gateway = Side(sent, warmth, route.head_outlasts_history, route.buys_head)
        return projected_usage(without, Side(own, own_warmth), with_gateway, Head(prompt.head_tokens))

    def recall_round(self, first: Usage, recalled_tokens: int, has_cache: bool) -> Usage:
        return recall_usage(first, round(recalled_tokens * self.received.ratio), has_cache, self.buys_hour)

    def _written(self, total: int, uncached: int, output: int) -> Usage:
        """What is not read from the cache is written to it."""
        written = min(max(uncached, 0), total)
        return Usage(total, total - written, written, output, long_cache_write=written if self.buys_hour else 0)
