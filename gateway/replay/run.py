"""Replay one conversation, and bill each of its requests with and without the gateway."""

from dataclasses import dataclass, field, replace

from cortex.model.accounts import Prices, PromptSize, modelled_usage
from cortex.routing.route import ModelContext
from cortex.settings.profiles import Profile
from gateway.engine.dry_run import DryRun
from gateway.replay.misses import Misses
from gateway.replay.outcome import Outcome
from gateway.replay.requests import requests_of
from gateway.settings import Settings
from gateway.transcripts import Transcript
from gateway.upstream.catalog import ModelFacts
from gateway.upstream.prices import with_overrides

_RECALL_CALL_TOKENS = 60

Billed = set[tuple[float, bytes]]
"""Requests, by the time of the reply and the history that led to it."""


@dataclass(frozen=True, slots=True)
class Assumptions:
    """What to assume in place of what the log and the settings say."""

    model: str | None = None
    ignore_times: bool = False
    profile: Profile = field(default_factory=Profile)
    """Its set fields override the model's. Given cache prices are flat: they have no tiers."""
    unlogged_tokens: int | None = None


def _situation(transcript: Transcript, model: str, settings: Settings, assumed: Assumptions) -> ModelContext:
    situation = ModelFacts(model, settings.upstream or "").context(settings)
    profile = situation.profile.model_copy(update=assumed.profile.model_dump(exclude_unset=True))
    prices = with_overrides(situation.prices, assumed.profile)
    if assumed.profile.cache_read is not None or assumed.profile.cache_write is not None:
        prices = replace(prices, tier_start=None)
    window = situation.window
    if window and not (assumed.model or settings.window or profile.window) and _peak(transcript) > window:
        window = None  # The log shows that this user had a larger window than the listed one.
    return replace(situation, profile=profile, prices=prices, window=window)


def _peak(transcript: Transcript) -> int:
    ends = [*(compaction.at - 1 for compaction in transcript.compactions), len(transcript.messages)]
    return max(sum(message.tokens for message in transcript.history_before(end)) for end in ends)


def _bill(shape: PromptSize, prices: Prices, cold: bool) -> float:
    return prices.input_bill(modelled_usage(shape, cold=cold))


def replay(transcript: Transcript, settings: Settings, assumed: Assumptions, billed: Billed | None = None) -> Outcome:
    """A fork's log opens with a copy of its parent's. Replies in `billed` shape the folds, but are not billed again."""
    billed = set() if billed is None else billed
    model = assumed.model or str(transcript.model or "")
    situation = _situation(transcript, model, settings, assumed)
    prices = situation.prices
    outcome, dry_run, misses = Outcome(transcript.name, model, prices.usd_per_token), DryRun(), Misses()
    clock = 1.0
    for sent in requests_of(transcript, model, assumed.unlogged_tokens):
        if sent.starts_anew:
            dry_run, misses = DryRun(), Misses()
        idle_s = 0 if assumed.ignore_times else sent.idle_s
        cold = sent.starts_anew or idle_s > situation.profile.cache_lifetime
        clock += idle_s
        routed = dry_run.route(sent.prompt, clock, situation, settings)
        if routed.revision.packets:
            misses.forget_recalls()
        shape = PromptSize(routed.size.tokens + misses.carried_tokens, routed.size.fresh)
        bill, tokens = _bill(shape, prices, cold), shape.tokens
        conversation = sent.prompt.conversation
        recalled = misses.recall(conversation.messages, routed.entries, sent.reply) if routed.entries else 0
        if time := sent.reply[0].time:
            if (request := (time, conversation.key + sent.reply[0].digest)) in billed:
                continue
            billed.add(request)
        outcome.folds += bool(routed.revision.packets)
        if recalled:
            shape = PromptSize(shape.tokens + recalled, recalled)
            bill += _bill(shape, prices, cold=False) + prices.output * _RECALL_CALL_TOKENS
            tokens += shape.tokens
            outcome.misses += 1
        outcome.requests += 1
        outcome.bill_without += _bill(routed.own, prices, cold)
        outcome.bill_with += bill
        outcome.tokens_without += routed.own.tokens
        outcome.tokens_with += tokens
        outcome.peak_without = max(outcome.peak_without, routed.own.tokens)
        outcome.peak_with = max(outcome.peak_with, shape.tokens)
    return replace(outcome, bill_without=round(outcome.bill_without), bill_with=round(outcome.bill_with))
