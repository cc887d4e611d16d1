"""One agent's requests, taken through the engine on the log's clock and billed with and without the gateway."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from cortex.caching.lifetime import FIVE_MINUTES, LONG_LIFETIME, lifetime_of
from cortex.caching.renewal import Balance, Renewable, renewals_to_make
from cortex.model.accounts import Charge
from cortex.model.conversation import Thinking
from cortex.model.identity import name_of
from cortex.model.prompt import Options, Prompt, Usage
from cortex.recall.misses import Misses
from cortex.routing.pause import what_to_renew
from cortex.routing.route import ModelContext, Route
from cortex.spending.causes import Billed, Cached, Earlier, Share, causes_of
from cortex.spending.outline import outline_of
from gateway.engine.dry_run import DryRun
from gateway.replay.assumptions import Assumptions, model_context
from gateway.replay.outcome import Figures, ReplayedRequest
from gateway.replay.requests import Received, Thread
from gateway.replay.usages import Usages
from gateway.settings import Settings
from gateway.upstream.prices import Tariff

# These think only with a budget, which rules out some folds and every renewal.
_THINKS_ON_A_BUDGET = re.compile(r"claude-3|(opus|sonnet|haiku)-4(?![-.][6-9]\b)")


@dataclass(frozen=True, slots=True)
class _Routed:
    received: Received
    prompt: Prompt
    """With the options that the client must have sent."""
    model: ModelContext
    route: Route


class ThreadReplay:
    def __init__(self, thread: Thread, settings: Settings, assumed: Assumptions) -> None:
        self._thread, self._settings, self._assumed = thread, settings, assumed
        self._dry_run, self._misses = DryRun(), Misses()
        self._models: dict[tuple[str, bool], ModelContext] = {}
        self._clock = 1.0
        self._pause_s = 0.0
        """Before the present request."""
        self._previous_model = ""
        self._cached: Cached | None = None
        self._balance = Balance()
        self._has_thought = False
        self._recorded_hour: bool | None = None
        """Whether the latest recorded cache write was for an hour."""

    def run(self) -> Iterator[ReplayedRequest]:
        for received, following in pairwise(chain(self._thread, [None])):
            assert received is not None
            self._clock += self._pause_s
            routed = self._route(received)
            request = self._bill(routed, following)
            self._pause_s = self._pause_between(received, following)
            self._previous_model = routed.prompt.model
            yield request

    def _route(self, received: Received) -> _Routed:
        name, usage = received.prompt.model, received.logged.usage
        if usage and usage.cache_write:
            self._recorded_hour = usage.long_cache_write > 0
        model = self._model(name, usage is not None, received.ratio)
        buys_hour = self._recorded_hour
        if buys_hour is None:
            buys_hour = (
                model.profile.cache_lifetime == LONG_LIFETIME.seconds
                and model.prices.write == LONG_LIFETIME.write_price
            )
        parts = (part for message in received.logged.reply for part in message.parts)
        self._has_thought = self._has_thought or any(isinstance(part, Thinking) for part in parts)
        options = Options(
            cache_lifetime="1h" if buys_hour else "5m",
            head_is_marked=model.profile.renews_cache,  # Agents mark their system text for Claude.
            manual_thinking=self._has_thought and bool(_THINKS_ON_A_BUDGET.search(name)),
        )
        prompt = replace(received.prompt, options=options)
        return _Routed(received, prompt, model, self._dry_run.route(prompt, self._clock, model, self._settings))

    def _model(self, name: str, is_recorded: bool, ratio: float) -> ModelContext:
        model = self._models.get((name, is_recorded))
        if model is None:
            model = model_context(name, self._settings, self._assumed, self._thread.largest_prompt, is_recorded)
        if model.ratio != ratio:
            model = replace(model, ratio=ratio)
        self._models[name, is_recorded] = model
        return model

    def _bill(self, routed: _Routed, following: Received | None) -> ReplayedRequest:
        """The renewals in the pause after a request are billed with it."""
        received, prompt, route = routed.received, routed.prompt, routed.route
        logged = received.logged
        if self._previous_model not in ("", prompt.model):
            route = route.with_another_head()
        usages = Usages(received, route, buys_hour=prompt.options.cache_lifetime == "1h")
        goes_on = received.extends_previous and prompt.model == self._previous_model
        without = usages.without_gateway(goes_on and self._pause_s <= _lifetime_s(routed))
        reply = [part for message in logged.reply for part in message.parts]
        needed = self._misses.recalls_for(prompt.conversation, route.entries, reply, bool(route.revision.packets))
        sent = usages.with_gateway(without, needed.carried)
        recalls = [usages.recall_round(sent, needed.fetched, self._thread.has_cache)] if needed.fetched else []

        charge = Tariff(routed.model, prompt.model, time=None if self._assumed.model else logged.time).charge(without)
        prices = charge.prices
        figures = Figures(
            requests=1,
            recorded_requests=int(logged.usage is not None),
            bill_without=charge.input_bill,
            bill_with=prices.input_bill(sent) + sum([Charge(prices, usage).bill for usage in recalls]),
            bill_output=charge.output_bill + charge.fees,
            tokens_without=without.input,
            tokens_with=sum([usage.input for usage in (sent, *recalls)]),
            output_tokens=without.output,
            peak_without=without.input,
            peak_with=sent.input,
            folds=int(bool(route.revision.packets)),
            misses=len(recalls),
        )
        self._renew(routed, following, Charge(prices, sent), figures)
        figures.price_at(prices.usd_per_token)
        causes = self._causes(routed, charge)
        return ReplayedRequest(
            _id_of(received), logged.maybe_copy, logged.time, prompt.model, figures, causes, prices.usd_per_token
        )

    def _renew(self, routed: _Routed, following: Received | None, sent: Charge, figures: Figures) -> None:
        """The gateway cannot know that a conversation is over, so it renews after the last request too."""
        balance = Balance(
            self._balance.with_gateway + figures.bill_with, self._balance.without_gateway + figures.bill_without
        )
        ends = following is None or not self._is_continued(routed, following)
        pause_s = math.inf if ends else self._pause_between(routed.received, following)
        renewable = self._renewable(routed, sent.usage) if pause_s > FIVE_MINUTES / 2 else None
        if renewable:
            most = renewals_to_make(renewable, sent.prices, balance, self._settings)
            figures.renewals = most if ends else min(most, int(pause_s / renewable.interval_s))
        if renewable and figures.renewals:
            bill = figures.renewals * sent.prices.input_bill(Usage(renewable.tokens, cache_read=renewable.tokens))
            figures.bill_with += bill
            figures.tokens_with += figures.renewals * renewable.tokens
            balance = replace(balance, with_gateway=balance.with_gateway + bill)
            if not ends:
                last_renewal = self._clock + figures.renewals * renewable.interval_s
                self._dry_run.renewed(routed.prompt, last_renewal, renewable.only_head)
        self._balance = Balance() if ends else balance

    def _is_continued(self, routed: _Routed, following: Received) -> bool:
        """After a compaction, the gateway sees another conversation."""
        if following.extends_previous:
            return True
        reply = [part for message in routed.received.logged.reply for part in message.parts]
        return name_of(routed.prompt, reply) == name_of(following.prompt)

    def _renewable(self, routed: _Routed, sent: Usage) -> Renewable | None:
        received = routed.received
        is_finished = self._thread.is_subagent and not any(message.calls for message in received.logged.reply)
        # A log does not say how it was paid for, but nearly all with the one-hour cache are a subscription's.
        is_subscription = routed.prompt.options.cache_lifetime == "1h" and not self._assumed.has_api_key
        if is_finished or is_subscription or not self._has_clock(received):
            return None
        reply = [part for message in received.logged.reply for part in message.parts]
        cached_tokens = (sent.cache_read or 0) + sent.cache_write
        return what_to_renew(routed.prompt, routed.route, routed.model, self._settings, reply, cached_tokens)

    def _has_clock(self, received: Received) -> bool:
        logged = received.logged
        return logged.time is not None and (logged.usage is not None or not self._assumed.ignore_times)

    def _pause_between(self, received: Received, following: Received | None) -> float:
        if following is None or not (self._has_clock(received) and self._has_clock(following)):
            return 0
        return max((following.logged.time or 0) - (received.logged.time or 0), 0)

    def _causes(self, routed: _Routed, charge: Charge) -> list[Share]:
        outline = outline_of(routed.prompt)
        earlier = Earlier(self._cached, self._pause_s) if self._cached else None
        self._cached = Cached(outline.fingerprint, charge.usage.input, _lifetime_s(routed))
        return causes_of(Billed(outline, [charge], stated_miss=routed.received.logged.stated_miss), earlier)


def _lifetime_s(routed: _Routed) -> int:
    return lifetime_of(routed.prompt, routed.model.profile).seconds


def _id_of(received: Received) -> str:
    """Where the client gives no id, a request with the same time, history and reply is the same one."""
    logged = received.logged
    if logged.id or not (logged.time and logged.reply):
        return logged.id
    return f"{logged.time} {received.prompt.conversation.key.hex()} {logged.reply[0].digest.hex()}"
