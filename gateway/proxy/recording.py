"""Put what the router saw and what the request cost into its ledger row."""

from cortex.model.conversation import Opaque, part_tokens, unsure_tokens
from cortex.model.identity import name_of
from cortex.model.prompt import Prompt, Reply, Usage
from cortex.routing.router import Decision, ModelContext, Route
from gateway.ledger.figures import add_figures
from gateway.ledger.rows import FoldedRounds
from gateway.proxy.visit import Visit, label
from gateway.upstream.catalog import CURES, SMALL_PROMPT_TOKENS, ModelFacts

_TRUNCATED_SHARE, _TRUNCATION_FROM_TOKENS = 0.55, 3_000
_UNSURE_SHARE = 0.2
_CACHEABLE_TOKENS = 8_192
_CACHE_MISS = (
    "the provider's cache missed a prefix that it had just seen; if the client opens its system prompt with text "
    "that changes, turn that off (for Claude Code: CLAUDE_CODE_ATTRIBUTION_HEADER=0)"
)


def _learn(
    visit: Visit, facts: ModelFacts, prompt: Prompt, route: Route, reply: Reply, sent_tokens: int, usage: Usage
) -> bool:
    """Calibrate on the reported size. False if that is far below what was sent."""
    conversation = prompt.conversation
    if prompt.options.held_on_server or sent_tokens < SMALL_PROMPT_TOKENS:
        return True
    folds = route.draft.plan.packets if route.draft and visit.row.mode != "observe" else ()
    whole = conversation.rounds[folds[-1].end :] if folds else conversation.rounds
    unsure = unsure_tokens(conversation.opening) + sum([round_.unsure_tokens for round_ in whole])
    if sent_tokens - unsure < _TRUNCATION_FROM_TOKENS or usage.input >= _TRUNCATED_SHARE * (sent_tokens - unsure):
        # A provider counts what its own tools fetch as input. A model server of the user's runs none.
        may_have_fetched = not facts.found.server and any(tool.schema is None for tool in prompt.tools)
        if may_have_fetched or any(isinstance(part, Opaque) for part in reply.parts):
            return True
        facts.learn_answered(usage.input)
        if unsure < _UNSURE_SHARE * sent_tokens:
            facts.calibrate(conversation.family(reply.parts), sent_tokens, usage.input)
        return True
    cure = CURES.get(facts.found.server, "raise the server's context length, or tell the gateway its window")
    visit.warn(
        f"the server counted {usage.input:,} of about {sent_tokens:,} tokens, so it may have cut the prompt; {cure}"
    )
    facts.ask_again()
    return False


def record(
    visit: Visit, facts: ModelFacts, prompt: Prompt, situation: ModelContext, route: Route, reply: Reply
) -> None:
    """`route` is the one of the first round that was answered."""
    row, settings, conversation = visit.row, visit.settings, prompt.conversation
    row.conversation = row.conversation or name_of(prompt, reply.parts)
    row.decision = row.decision if row.decision == Decision.FALLBACK else route.decision
    row.resolved_model, row.window_tokens, row.refetches = label(reply.model[:500]), situation.window, route.refetches
    row.detail.features = {
        "rounds": len(conversation.rounds),
        "tools": len(prompt.tools),
        "own_tokens": route.own.tokens,
        "view_tokens": route.shape.tokens,
        "token_ratio": round(situation.ratio, 3),
        "cache_read_price": round(situation.prices.read, 4),
        "cache_write_price": round(situation.prices.write, 4),
        "cache_cold": route.cold,
        "binds_thinking": situation.profile.binds_thinking,
        "recall": route.recall,
    }
    row.detail.budget = {
        "rounds": settings.extra_rounds,
        "tokens": settings.extra_tokens,
        "seconds": settings.extra_time,
    }
    if route.draft:
        row.detail.packets = [FoldedRounds(p.start + 1, p.end, p.tokens, p.pointers) for p in route.revision.packets]
    sent, comparable = route.own if row.mode == "observe" else route.shape, True
    if usage := next((round_.usage for round_ in row.detail.rounds if round_.http_status == 200), None):
        comparable = _learn(visit, facts, prompt, route, reply, sent.tokens, usage)
        expected = sent.tokens - sent.fresh
        if comparable and not route.cold and expected > _CACHEABLE_TOKENS and usage.cache_read == 0:
            row.detail.warnings.append(_CACHE_MISS)
    add_figures(row, route, situation, 0 if usage else sum(map(part_tokens, reply.parts)), comparable)
