"""Replay one conversation. Each request costs what the log records, and the gateway's side is estimated from that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cortex.agents.authors import typed_words
from cortex.model.conversation import Role
from cortex.model.prompt import Options
from cortex.routing.route import ModelContext
from cortex.text.secrets import mask_secrets
from gateway.engine.dry_run import DryRun
from gateway.replay.assumptions import HOUR_S, Assumptions, model_context
from gateway.replay.billing import Billing
from gateway.replay.misses import Misses
from gateway.replay.outcome import Figures, Outcome, ReplayedRequest
from gateway.replay.requests import Received, Thread, threads_of
from gateway.settings import Settings
from gateway.transcripts import Transcript

_FIRST_WORDS_CHARS = 80
_HOUR_WRITE_PRICE = 2


@dataclass(frozen=True, slots=True)
class Replayed:
    outcome: Outcome
    """Still without figures: which of the requests count depends on the other files."""
    requests: list[ReplayedRequest]
    earlier_ids: list[str]
    """Of the requests before `--since`, whose copies must not count either."""
    notices: tuple[str, ...]


def replay(transcript: Transcript, settings: Settings, assumed: Assumptions) -> Replayed:
    """Requests before `--since` shape the later folds, and are not billed."""
    requests, earlier = [], []
    if all(_is_earlier(request.time, assumed) for request in transcript.requests):
        earlier = [request.id for request in transcript.requests]
    else:
        for thread in threads_of(transcript, assumed):
            for request in _ThreadReplay(thread, settings, assumed).run():
                if _is_earlier(request.time, assumed):
                    earlier.append(request.id)
                else:
                    requests.append(request)
    models = Counter(request.model for request in requests)
    outcome = Outcome(
        name=transcript.name,
        model=max(models, key=models.__getitem__, default=""),
        client=transcript.session.client,
        project=transcript.session.project,
        first_words=_first_words(transcript),
    )
    return Replayed(outcome, requests, list(filter(None, earlier)), transcript.notices)


def _is_earlier(time: float | None, assumed: Assumptions) -> bool:
    return time is not None and time < (assumed.since or 0)


def _first_words(transcript: Transcript) -> str:
    typed = (typed_words(message.text) for message in transcript.messages if message.role is Role.USER)
    return " ".join(mask_secrets(next(filter(None, typed), "")).split())[:_FIRST_WORDS_CHARS]


class _ThreadReplay:
    def __init__(self, thread: Thread, settings: Settings, assumed: Assumptions) -> None:
        self._thread, self._settings, self._assumed = thread, settings, assumed
        self._dry_run, self._misses = DryRun(), Misses()
        self._models: dict[str, ModelContext] = {}
        self._previous: Received | None = None
        self._clock = 1.0
        self._last_sent = 0.0
        self._buys_hour: bool | None = None
        """What the latest recorded cache write shows."""

    def run(self) -> Iterator[ReplayedRequest]:
        for received in self._thread:
            logged, conversation = received.logged, received.prompt.conversation
            same_in_copies = logged.id
            if not same_in_copies and logged.time and logged.reply:
                same_in_copies = f"{logged.time} {conversation.key.hex()} {logged.reply[0].digest.hex()}"
            figures = self._figures(received)
            yield ReplayedRequest(same_in_copies, logged.maybe_copy, logged.time, received.prompt.model, figures)
            self._previous = received

    def _figures(self, received: Received) -> Figures:
        model, pause_s = self._model_of(received), self._pause_before(received)
        buys_hour = self._asks_for_hour(model)
        prompt = replace(received.prompt, options=Options(cache_lifetime="1h")) if buys_hour else received.prompt
        self._clock += pause_s
        route = self._dry_run.route(prompt, self._clock, model, self._settings)

        billing = Billing(received, route, model, buys_hour)
        same_model = self._previous is not None and self._previous.prompt.model == prompt.model
        is_warm = received.extends_previous and same_model and pause_s <= model.profile.cache_lifetime
        without = billing.without_gateway(is_warm)
        if not received.extends_previous:
            self._misses = Misses()
        if route.revision.packets:
            self._misses.forget_recalls()
        sent = billing.with_gateway(without, self._misses.carried_tokens)
        recalls = []
        if recalled := self._misses.recall(prompt.conversation.messages, route.entries, received.logged.reply):
            recalls.append(billing.recall_round(sent, recalled, self._thread.has_cache))

        prices = model.prices
        bill_without = prices.input_bill(without)
        bill_with = prices.input_bill(sent) + sum(prices.input_bill(it) + prices.output_bill(it) for it in recalls)
        usd_per_token = prices.usd_per_token or 0
        return Figures(
            requests=1,
            recorded_requests=int(received.logged.usage is not None),
            unpriced_requests=int(prices.usd_per_token is None),
            bill_without=bill_without,
            bill_with=bill_with,
            usd_without=bill_without * usd_per_token,
            usd_with=bill_with * usd_per_token,
            usd_output=prices.output_bill(without) * usd_per_token,
            tokens_without=without.input,
            tokens_with=sum(usage.input for usage in (sent, *recalls)),
            output_tokens=without.output,
            peak_without=without.input,
            peak_with=sent.input,
            folds=int(bool(route.revision.packets)),
            misses=len(recalls),
        )

    def _model_of(self, received: Received) -> ModelContext:
        name, usage = received.prompt.model, received.logged.usage
        if name not in self._models:
            self._models[name] = model_context(name, self._settings, self._assumed, self._thread.largest_prompt)
        model = replace(self._models[name], ratio=received.ratio)
        if usage and usage.cache_write:
            self._buys_hour = usage.long_cache_write > 0
        if self._buys_hour:
            model = replace(model, profile=model.profile.model_copy(update={"cache_lifetime": HOUR_S}))
        return model

    def _asks_for_hour(self, model: ModelContext) -> bool:
        if self._buys_hour is not None:
            return self._buys_hour
        return model.profile.cache_lifetime == HOUR_S and model.prices.write == _HOUR_WRITE_PRICE

    def _pause_before(self, received: Received) -> float:
        sent, before = received.logged.time or 0, self._last_sent
        self._last_sent = max(sent, before)
        is_ignored = self._assumed.ignore_times and not received.logged.usage
        return self._last_sent - before if before and not is_ignored else 0
