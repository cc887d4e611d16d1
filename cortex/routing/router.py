"""The one policy over folding, selection and THINK. It abstains by default and always gives its reasons."""

import math
from collections.abc import Sequence
from dataclasses import replace

from cortex.agents.textual import is_textual_agent
from cortex.caching.lifetime import FIVE_MINUTES, LONG_LIFETIME, ONE_HOUR, Warmth, lifetime_of, priced_for, warmth_after
from cortex.folding.excerpts import on_arrival, restore_referents
from cortex.folding.fold import Draft
from cortex.folding.limits import FoldLimits
from cortex.folding.policy import decide_fold
from cortex.folding.thinking import retire_thinking
from cortex.model.accounts import PromptSize
from cortex.model.compose import compose, text_tokens
from cortex.model.conversation import Message, Role
from cortex.model.plan import Plan, State
from cortex.model.prompt import Prompt, ToolChoice
from cortex.model.recall_tool import RECALL_TOOL
from cortex.model.view import Edited
from cortex.routing.limits import prompt_limit, window_limit
from cortex.routing.route import Decision, ModelContext, Recall, RequestKind, Route, own_history, own_size
from cortex.selection import Refused, select_chat
from cortex.settings.profiles import Profile
from cortex.settings.tuning import Tuning
from cortex.think import program_for_proxy

_RECALL_TOOL_TOKENS = text_tokens(f"{RECALL_TOOL.name} {RECALL_TOOL.description} {RECALL_TOOL.schema}") + 12
_LEAST_SHARE_OF_LIMIT = 0.85


def route(prompt: Prompt, state: State, model: ModelContext, tuning: Tuning) -> Route:
    """Decide what to send. The same arguments always give the same route.

    Unless its `revision` says otherwise, the route extends the one that this state gave the previous request.
    """
    lifetime = lifetime_of(prompt, model.profile)
    own_warmth = warmth_after(state.idle_s, lifetime, model.profile)
    warmth = own_warmth if state.unrenewed_s is None else warmth_after(state.unrenewed_s, lifetime, model.profile)
    head_is_renewed = state.head_unrenewed_s is not None and state.head_unrenewed_s <= lifetime.seconds
    prices = priced_for(model.prices, lifetime)
    if (prices, warmth, head_is_renewed) != (model.prices, model.warmth, model.head_is_renewed):
        model = replace(model, prices=prices, warmth=warmth, head_is_renewed=head_is_renewed)
    routed = _route(prompt, state, model, tuning)
    unused_s = state.idle_s if state.unrenewed_s is None else state.unrenewed_s
    buys_head = routed.keeps_head and (unused_s > ONE_HOUR or not state.plan.keeps_head)
    if own_warmth is Warmth.WARM and not buys_head:  # As nearly always, and as a new route says.
        return routed
    return replace(
        routed,
        warmth=warmth,
        own_warmth=own_warmth,
        head_is_renewed=head_is_renewed,
        buys_head=buys_head,
        idle_s=state.idle_s,
    )


def _route(prompt: Prompt, state: State, model: ModelContext, tuning: Tuning) -> Route:
    conversation = prompt.conversation
    if _keeps_prompt(prompt, state, model, tuning):
        return _with_hidden_rounds_alone(prompt, state)
    if reason := _why_to_abstain(prompt, state, model):
        return without_rewrites(prompt, state.plan, Decision.PASS, reason)
    has_calls = any(round_.exchanges for round_ in conversation.rounds)
    is_agent = bool(prompt.tools) or state.plan.recalls_in_text or is_textual_agent(conversation)
    # An agent can recall what a wrong guess took from it. A chat or a side request cannot.
    is_at_work = is_agent and (has_calls or not prompt.tools)
    if model.window_is_guess and not is_at_work:
        model = replace(model, window=None)
    limit = prompt_limit(prompt, model, tuning)

    if not is_agent and (has_calls or state.plan.packets):
        return _side_request(prompt, state, model, tuning, limit)
    may_select = prompt.tokens > limit and not has_calls and model.kind is RequestKind.REPLY
    if may_select and not is_agent:
        return select(prompt, state.plan, limit)
    routed = _with_plan(prompt, state, model, tuning, is_agent)
    # A chat that merely offers tools can outgrow the window on the user's words, which no fold removes.
    if may_select and routed.recall is Recall.TOOL and routed.size.tokens > limit:
        selected = select(prompt, state.plan, limit)
        return selected if selected.entries else routed
    return routed


def select(prompt: Prompt, plan: Plan, limit: float, wanted: Sequence[str] = ()) -> Route:
    """Fit a chat to the limit with what its question and the `wanted` words need, by extending its cut if possible."""
    selection = select_chat(prompt.conversation.messages, int(limit) - prompt.preamble_tokens, wanted, plan.chat_cut)
    if isinstance(selection, Refused):
        return own_history(prompt, Decision.REFUSE, f"over the limit of {limit:,.0f} tokens, but {selection.reason}")
    how = "extended the last prompt" if selection.reused_tokens else "made a new cut"
    counts = f"kept {selection.kept} chunks and left out {selection.omitted}"
    reason = f"over the limit of {limit:,.0f} tokens: {how}, {counts}"
    tokens = selection.tokens + prompt.preamble_tokens
    entries = list(selection.entries)
    # Thinking is refused behind another prefix than its own, and so is an item's id without its thinking.
    if any(round_.thinking_tokens for round_ in prompt.conversation.rounds):
        for at, entry in enumerate(entries):
            if isinstance(entry, Message) and entry.role is Role.ASSISTANT:
                entries[at] = Edited(entry, drop_thinking=True)
    whole = own_history(prompt, Decision.SELECT, reason)
    fresh = selection.tokens - selection.reused_tokens if selection.reused_tokens else tokens
    new_cut = None if selection.cut == plan.chat_cut else selection.cut
    return replace(whole, size=PromptSize(tokens, fresh), entries=entries, recall=Recall.TEXT, chat_cut=new_cut)


def without_rewrites(prompt: Prompt, plan: Plan, decision: Decision, reason: str) -> Route:
    """The client's own history, less any thinking whose signature covers what the gateway had changed."""
    if not plan.thinking_from:
        return own_history(prompt, decision, reason)
    state = State(Plan(thinking_from=plan.thinking_from))
    draft = Draft(prompt.conversation, textual=False, state=state, spans=compose(prompt.conversation, state))
    return replace(_route_of(prompt, draft, draft, Recall.NONE, [reason]), decision=decision)


def _keeps_prompt(prompt: Prompt, state: State, model: ModelContext, tuning: Tuning) -> bool:
    """With folding off nothing is changed, unless the user asks for it or earlier folds are all that makes it fit."""
    asks_for_changes = tuning.sandbox or tuning.compact_json or tuning.think or tuning.thinking == "pace"
    if tuning.fold or asks_for_changes or tuning.budget or model.budget:
        return False
    return not state.plan.packets or prompt.tokens <= window_limit(prompt, model)


def _with_hidden_rounds_alone(prompt: Prompt, state: State) -> Route:
    """A reply that CHECK asked for again stays as it went, since its thinking may be bound to that."""
    reason = "folding is switched off"
    if state.plan.packets or not state.hidden:
        return without_rewrites(prompt, state.plan, Decision.PASS, reason)
    draft = Draft(prompt.conversation, textual=False, state=state, spans=compose(prompt.conversation, state))
    return _route_of(prompt, draft, draft, Recall.NONE, [reason])


def _why_to_abstain(prompt: Prompt, state: State, model: ModelContext) -> str:
    if prompt.options.held_on_server:
        return "the history is held on the server"
    if prompt.options.several_replies:
        return "the request asks for several replies"
    if any(tool.name == RECALL_TOOL.name for tool in prompt.tools):
        return f"the client has its own tool named {RECALL_TOOL.name}"
    return state.plan.stopped if prompt.tokens <= window_limit(prompt, model) else ""


def _side_request(prompt: Prompt, state: State, model: ModelContext, tuning: Tuning, limit: float) -> Route:
    """An agent's history without its tools, as for a summary. It cannot recall, so it is folded only to fit."""
    if prompt.tokens > limit:
        kind = RequestKind.COUNT if model.kind is RequestKind.COUNT else RequestKind.SIDE
        return _with_plan(prompt, state, replace(model, kind=kind), tuning, is_agent=True)
    thinking_from = len(prompt.conversation.rounds) if model.profile.binds_thinking else 0
    reason = "a side request without tools cannot recall"
    return without_rewrites(prompt, Plan(thinking_from=thinking_from), Decision.PASS, reason)


def _with_plan(prompt: Prompt, state: State, model: ModelContext, tuning: Tuning, is_agent: bool) -> Route:
    """Replay the earlier decisions, and add this request's."""
    # A client that sends more tools than the usual limit has shown that this provider takes them.
    by_tool = model.profile.accepts_tools and len(prompt.tools) not in (0, model.profile.most_tools)
    textual = is_agent and not by_tool
    before = Draft(prompt.conversation, textual, state, compose(prompt.conversation, state))
    after, reasons = _revise(prompt, before, model, tuning, is_agent)
    recall = Recall.NONE
    if by_tool:
        recall = Recall.TOOL
    elif textual and (after.plan.packets or after.plan.shown):
        recall = Recall.TEXT
    routed = _route_of(prompt, before, after, recall, reasons)
    if not model.profile.bills_old_thinking and (unbilled := _removed_thinking_tokens(after)):
        # Removing what was never billed saves nothing.
        routed = replace(routed, own=PromptSize(routed.own.tokens - unbilled, routed.own.fresh))
    return routed if model.kind is RequestKind.REPLY else replace(routed, lasts=False)


def _revise(
    prompt: Prompt, draft: Draft, model: ModelContext, tuning: Tuning, is_agent: bool
) -> tuple[Draft, list[str]]:
    if model.kind is RequestKind.COUNT:
        return draft, ["this route gets the current view and changes nothing"]
    if prompt.options.resumes:
        return draft, ["the request resumes an earlier one, so it gets the same view"]
    if not prompt.conversation.rounds:
        return _first_request(prompt, draft, tuning)
    retired = retire_thinking(draft, tuning, model.profile)
    reasons = [] if retired is draft else ["a batch of old thinking was retired"]
    if not is_agent:
        return retired, [*reasons, "a chat without tools fits"]
    folded, more_reasons = _fold(prompt, retired, model, _fold_limits(prompt, model, tuning))
    return folded, reasons + more_reasons


def _first_request(prompt: Prompt, draft: Draft, tuning: Tuning) -> tuple[Draft, list[str]]:
    if tuning.think and prompt.options.output_schema is None:
        task = "\n".join(message.text for message in prompt.conversation.opening[-2:] if message.role is Role.USER)
        if program := program_for_proxy(task):
            return draft.revised(Plan(program=program)), ["the task is hard enough for a program of steps"]
    return draft, ["a first request has nothing to fold"]


def _own_markers(prompt: Prompt, profile: Profile) -> int | None:
    client_marks = any(message.markers for message in prompt.conversation.messages[-3:])
    if not (profile.cache_breakpoints or client_marks):
        return None
    return prompt.options.free_markers if profile.accepts_markers else 0


def _head_premium(prompt: Prompt, model: ModelContext) -> float | None:
    is_short = lifetime_of(prompt, model.profile).seconds == FIVE_MINUTES
    if not (is_short and prompt.options.head_is_marked and model.profile.accepts_markers):
        return None
    if (
        model.head_is_renewed or prompt.options.head_lives_an_hour
    ):  # An entry that is alive keeps the lifetime that was paid for.
        return None
    return (priced_for(model.prices, LONG_LIFETIME).write - model.prices.write) * prompt.head_tokens


def _fold_limits(prompt: Prompt, model: ModelContext, tuning: Tuning) -> FoldLimits:
    overhead = prompt.preamble_tokens + _RECALL_TOOL_TOKENS
    window = (model.window or math.inf) / model.ratio
    hard = prompt_limit(prompt, model, tuning)
    soft = min(window * tuning.fold_at, hard * max(tuning.fold_at, _LEAST_SHARE_OF_LIMIT))
    tier = (model.prices.tier_start or math.inf) / model.ratio
    return FoldLimits(
        tuning=tuning,
        prices=model.prices,
        warmth=model.warmth,
        lifetime=lifetime_of(prompt, model.profile),
        binds_thinking=model.profile.binds_thinking,
        manual_thinking=prompt.options.manual_thinking,
        own_markers=_own_markers(prompt, model.profile),
        head_premium=_head_premium(prompt, model),
        soft_limit=soft - overhead,
        hard_limit=hard - overhead,
        tier_limit=tier - overhead,
        window=window - overhead,
        overhead=overhead,
    )


def _fold(prompt: Prompt, draft: Draft, model: ModelContext, limits: FoldLimits) -> tuple[Draft, list[str]]:
    tuning, options, reasons = limits.tuning, prompt.options, []
    may_call_any = options.tool_choice in (ToolChoice.AUTO, ToolChoice.REQUIRED) and not options.chosen_tools
    can_recall = may_call_any and model.kind is RequestKind.REPLY
    if can_recall:
        draft = on_arrival(draft, tuning)
        if draft.revision.shown:
            reasons.append("a new result was archived on arrival and is shown in a shorter form")
    if draft.tokens > limits.hard_limit or (can_recall and tuning.fold):
        draft, reason = decide_fold(draft, limits)
        reasons.append(reason)
    elif tuning.fold:
        reasons.append("this request cannot recall, so it gets no new pointers")
    else:
        reasons.append("folding is switched off")
    restored = restore_referents(draft) if draft.plan.packets else draft
    if restored is not draft and restored.tokens <= limits.hard_limit:
        return restored, [*reasons, "a result refers to a folded one, which is shown again"]
    return draft, reasons


def _cached_spans(before: Draft, after: Draft) -> int:
    """How many of the leading spans stood in the previous request too."""
    # A repeated request may be the first to reach the cache with what was decided for it.
    cached = 0 if before.state.decided_before else len(after.spans) - 1
    if after is not before:
        for at, (old, new) in enumerate(zip(before.spans[:cached], after.spans, strict=False)):
            if not old.same_as(new):
                return at
    return cached


def _decision(revision: Plan, is_untouched: bool) -> Decision:
    if revision.packets:
        return Decision.FOLD
    if revision.program:
        return Decision.THINK
    if revision:
        return Decision.TRIM
    return Decision.PASS if is_untouched else Decision.CARRY


def _route_of(prompt: Prompt, before: Draft, after: Draft, recall: Recall, reasons: list[str]) -> Route:
    tokens = after.tokens + prompt.preamble_tokens
    if recall is Recall.TOOL:
        tokens += _RECALL_TOOL_TOKENS
    fresh = tokens
    if prompt.conversation.rounds:
        fresh = sum([span.tokens for span in after.spans[_cached_spans(before, after) :]])
    entries = [entry for span in after.spans for entry in span.entries]
    is_untouched = entries == list(prompt.conversation.messages)
    return Route(
        _decision(after.revision, is_untouched),
        tuple(reasons),
        own=own_size(prompt),
        size=PromptSize(tokens, fresh),
        entries=None if is_untouched else entries,
        recall=recall,
        draft=after,
    )


def _removed_thinking_tokens(draft: Draft) -> int:
    plan = draft.plan
    if not plan.packets and not plan.thinking_from:
        return 0
    whole = {span.round for span in draft.spans}
    earlier = draft.conversation.rounds[draft.conversation.first_seen : -1]
    return sum([it.thinking_tokens for it in earlier if it.number < plan.thinking_from or it.number not in whole])
