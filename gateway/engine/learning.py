"""What an answered request shows about its model and its cache."""

from collections import Counter

from cortex.caching.lifetime import ONE_HOUR, Warmth, lifetime_of
from cortex.model.conversation import Opaque, unsure_tokens
from cortex.model.prompt import Usage
from cortex.routing.route import Route
from gateway.engine.context import TurnContext
from gateway.engine.labels import label
from gateway.upstream.catalog import CURES, SMALL_PROMPT_TOKENS
from gateway.wire.jsonio import Json

_TRUNCATED_SHARE = 0.55
_TRUNCATION_FROM_TOKENS = 3_000
_UNSURE_SHARE = 0.2
_CACHEABLE_TOKENS = 8_192
_CHANGED_PREFIX = frozenset({"prefix_mismatch", "prefix_binding_mismatch"})
_MOST_CAUSES = 5
_CLOCK_SLACK_S = 5
_CACHE_MISS = (
    "the provider's cache missed a prefix that it had just seen; if the client opens its system prompt with text "
    "that changes, turn that off (for Claude Code: CLAUDE_CODE_ATTRIBUTION_HEADER=0)"
)


def _unsure_tokens(context: TurnContext, route: Route) -> int:
    """Of what was sent, the tokens that a provider may count otherwise or not at all."""
    conversation = context.prompt.conversation
    is_folded = route.draft and context.trace.mode != "observe"
    first_whole = route.draft.plan.frontier if route.draft and is_folded else 0
    in_rounds = sum(
        [round_.unsure_tokens for round_ in conversation.rounds[max(first_whole, conversation.first_seen) :]]
    )
    return unsure_tokens(conversation.opening) + in_rounds


def _may_count_more(context: TurnContext) -> bool:
    """A provider counts what its own tools fetch as input. A model server of the user's runs none."""
    if any(isinstance(part, Opaque) for part in context.trace.reply.parts):
        return True
    return not context.facts.found.server and any(tool.schema is None for tool in context.prompt.tools)


def _compare_sizes(context: TurnContext, route: Route, sent: int, reported: int) -> None:
    trace, facts = context.trace, context.facts
    unsure = _unsure_tokens(context, route)
    if sent - unsure >= _TRUNCATION_FROM_TOKENS and reported < _TRUNCATED_SHARE * (sent - unsure):
        cure = CURES.get(facts.found.server, "raise the server's context length, or tell the gateway its window")
        trace.warn(f"the server counted {reported:,} of about {sent:,} tokens, so it may have cut the prompt; {cure}")
        trace.prompt_was_cut = True
        facts.ask_again()
    elif not _may_count_more(context):
        facts.learn_answered(reported)
        if unsure < _UNSURE_SHARE * sent:
            facts.calibrate(context.prompt.conversation.family(trace.reply.parts), sent, reported)


def _learn_of_cache(context: TurnContext, warmth: Warmth, usage: Usage) -> None:
    trace, prompt = context.trace, context.prompt
    assert trace.model
    head_idle_s = context.facts.use_head((prompt.tools_digest, prompt.head_tokens), trace.time)
    lifetime_s = ONE_HOUR if prompt.options.head_lives_an_hour else lifetime_of(prompt, trace.model.profile).seconds
    trace.head_was_warm = head_idle_s <= lifetime_s
    # No usage shows whether a renewal that was only booked would have helped.
    if trace.mode == "observe" and trace.route and 0 < trace.route.idle_s < head_idle_s - _CLOCK_SLACK_S:
        trace.route = trace.route.with_another_head()
    if warmth is not Warmth.WARM and usage.cache_read is not None and not trace.head_was_warm:
        keeps_head = trace.mode != "observe" and trace.route and trace.route.head_outlasts_history
        if not keeps_head:
            context.facts.learn_expiry(was_gone=usage.cache_read == 0)


def _is_dropped_reasoning(change: object) -> bool:
    if not isinstance(change, dict):
        return False
    kind = change.get("type")
    return kind == "thinking_dropped" or (kind == "reasoning" and change.get("action") == "removed")


def learn_from_dropped_reasoning(context: TurnContext, reply: Json) -> None:
    """A provider may keep earlier reasoning from its model without an error, and only list it in the reply."""
    changes = reply.get("input_transformations")
    if not isinstance(changes, list):
        return
    causes = Counter(str(change.get("reason")) for change in changes if _is_dropped_reasoning(change))
    if not causes:
        return
    named = ", ".join(f"{count} for {label(cause)}" for cause, count in causes.most_common(_MOST_CAUSES))
    context.trace.warnings.append(f"the provider dropped {causes.total()} of the prompt's reasoning items: {named}")
    if not _CHANGED_PREFIX.isdisjoint(causes):
        context.facts.learn_quirks({"binds_thinking": True})


def learn_from_usage(context: TurnContext) -> None:
    """Calibrate the token estimates, and notice a prompt that was cut or a cache that missed."""
    trace, route = context.trace, context.trace.route
    usage = next((call.usage for call in trace.calls if call.http_status == 200), None)
    if usage is None or route is None:
        return
    sent = route.own if trace.mode == "observe" else route.size
    if sent.tokens >= SMALL_PROMPT_TOKENS and not context.prompt.options.held_on_server:
        _compare_sizes(context, route, sent.tokens, usage.input)
    warmth = route.own_warmth if trace.mode == "observe" else route.warmth
    _learn_of_cache(context, warmth, usage)
    should_hit = warmth is Warmth.WARM and not trace.prompt_was_cut and sent.tokens - sent.fresh > _CACHEABLE_TOKENS
    if should_hit and usage.cache_read == 0:
        trace.warnings.append(_CACHE_MISS)
