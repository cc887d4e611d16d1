"""The one policy over folding, selection, CHECK and THINK. It abstains by default and always gives its reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from cortex.agents.textual import is_textual_agent
from cortex.folding.excerpts import count_refetches, on_arrival, restore_referents
from cortex.folding.fold import Draft
from cortex.folding.packet import how_to_recall
from cortex.folding.policy import Terms, decide_fold
from cortex.folding.thinking import retire_thinking
from cortex.model.accounts import Prices, PromptSize
from cortex.model.compose import compose, text_tokens
from cortex.model.conversation import Message, Role
from cortex.model.plan import Plan, State
from cortex.model.prompt import Prompt, ToolChoice
from cortex.model.recall_tool import RECALL_TOOL
from cortex.model.view import Edited, Entry
from cortex.selection import Refused, select_chat
from cortex.settings.profiles import Profile
from cortex.settings.tuning import Tuning
from cortex.think import program_for_proxy

_RECALL_TOOL_TOKENS = text_tokens(f"{RECALL_TOOL.name} {RECALL_TOOL.description} {RECALL_TOOL.schema}") + 12
_ESTIMATE_MARGIN = 0.96
_DEFAULT_ANSWER_TOKENS = 4_096
_TIER_MARGIN = 0.9
_CACHE_LIFETIMES = {"1h": 3_600, "12h": 43_200, "24h": 86_400}


class Decision(StrEnum):
    PASS = "pass"
    """The history goes as the client sent it."""
    CARRY = "carry"
    """Earlier decisions are replayed, and nothing new is decided."""
    FOLD = "fold"
    TRIM = "trim"
    """Thinking was retired, or a result's text was replaced."""
    SELECT = "select"
    THINK = "think"
    REFUSE = "refuse"
    FALLBACK = "fallback"


class Recall(StrEnum):
    NONE = "none"
    TOOL = "tool"
    TEXT = "text"


class RequestKind(StrEnum):
    REPLY = "reply"
    SIDE = "side"
    """Such as compaction. It is folded only to fit, and the conversation inherits nothing of that."""
    COUNT = "count"
    """It gets the present view, and nothing is decided."""


@dataclass(frozen=True, slots=True)
class ModelContext:
    """What the gateway knows of the model, and what this request's headers and retries add."""

    profile: Profile = field(default_factory=Profile)
    prices: Prices = field(default_factory=Prices)
    window: int | None = None
    ratio: float = 1.0
    """Real tokens for each estimated one."""
    budget: int | None = None
    errand: RequestKind = RequestKind.REPLY
    window_is_guess: bool = False
    """Neither the user nor the upstream has stated it."""


@dataclass(frozen=True, slots=True)
class Route:
    decision: Decision
    reasons: tuple[str, ...]
    own: PromptSize
    """The client's request."""
    shape: PromptSize
    """What is sent."""
    entries: Sequence[Entry] | None = None
    """None: the client's history, untouched."""
    recall: Recall = Recall.NONE
    draft: Draft | None = None
    cold: bool = False
    lasts: bool = True
    """Whether later requests are to replay what was decided."""

    @property
    def rewrites(self) -> bool:
        return self.entries is not None or self.recall is Recall.TOOL

    @property
    def refetches(self) -> int:
        return count_refetches(self.draft) if self.draft and self.draft.plan.packets else 0

    @property
    def revision(self) -> Plan:
        return self.draft.revision if self.draft else Plan()


def window_limit(prompt: Prompt, situation: ModelContext) -> float:
    """The most estimated tokens that leave room for the answer."""
    if not (window := situation.window):
        return math.inf
    asked = max(prompt.options.max_output_tokens or 0, 0)  # llama.cpp takes -1 for no limit.
    # Clients ask for far more than they use, so the answer gets at most half of what the fixed text leaves.
    free = window - situation.ratio * (prompt.preamble_tokens + sum([it.tokens for it in prompt.conversation.opening]))
    answer = min(asked or _DEFAULT_ANSWER_TOKENS, max(free / 2 * bool(asked), window / 8))
    if situation.profile.counts_output_limit and asked < free:
        answer = max(answer, asked)
    return (window - answer) * _ESTIMATE_MARGIN / situation.ratio


def prompt_limit(prompt: Prompt, situation: ModelContext, tuning: Tuning) -> float:
    budget = min(situation.budget or math.inf, tuning.budget or math.inf)
    return min(window_limit(prompt, situation), budget * _ESTIMATE_MARGIN / situation.ratio)


def own_history(prompt: Prompt, decision: Decision, *reasons: str) -> Route:
    rounds = prompt.conversation.rounds
    own = PromptSize(prompt.tokens, rounds[-1].tokens if rounds else prompt.tokens)
    return Route(decision, reasons, own, own)


def _is_cold(prompt: Prompt, state: State, profile: Profile) -> bool:
    if state.idle_s <= profile.cache_lifetime:
        return False
    lifetimes = [
        marker.get("ttl")
        for message in prompt.conversation.messages
        for held in message.markers
        for marker in held.values()
    ]
    return state.idle_s > max(
        (_CACHE_LIFETIMES.get(name, 0) for name in (*lifetimes, prompt.options.cache_lifetime)), default=0
    )


def _routed(prompt: Prompt, start: Draft, draft: Draft, recall: Recall, reasons: list[str], cold: bool) -> Route:
    base = own_history(prompt, Decision.PASS, *reasons)
    tokens = draft.tokens + prompt.preamble_tokens + _RECALL_TOOL_TOKENS * (recall is Recall.TOOL)
    # A repeated request may be the first to reach the cache with what was decided for it.
    kept = 0 if start.state.decided_before else len(draft.spans) - 1
    if draft is not start:
        pairs = enumerate(zip(start.spans, draft.spans, strict=False))
        kept = min(kept, next((at for at, (before, after) in pairs if not before.same_as(after)), kept))
    fresh = sum([span.tokens for span in draft.spans[kept:]]) if prompt.conversation.rounds else tokens
    entries = [entry for span in draft.spans for entry in span.entries]
    untouched = entries == list(prompt.conversation.messages)
    revision = draft.revision
    decision = Decision.PASS if untouched else Decision.CARRY
    if revision:
        decision = Decision.FOLD if revision.packets else Decision.THINK if revision.program else Decision.TRIM
    shape = PromptSize(tokens, fresh)
    return Route(decision, base.reasons, base.own, shape, None if untouched else entries, recall, draft, cold)


def _terms(prompt: Prompt, situation: ModelContext, tuning: Tuning, cold: bool) -> Terms:
    overhead = prompt.preamble_tokens + _RECALL_TOOL_TOKENS
    hard = prompt_limit(prompt, situation, tuning)
    soft = min((situation.window or math.inf) * tuning.fold_at / situation.ratio, hard * max(tuning.fold_at, 0.85))
    tier = (situation.prices.tier_start or math.inf) * _TIER_MARGIN / situation.ratio
    binds, manual = situation.profile.binds_thinking, prompt.options.manual_thinking
    marks = situation.profile.cache_breakpoints or any(it.markers for it in prompt.conversation.messages[-3:])
    window = (situation.window or math.inf) / situation.ratio
    limits = soft - overhead, hard - overhead, tier - overhead, window - overhead
    return Terms(tuning, situation.prices, cold, binds, manual, marks, *limits, overhead)


def _agent(prompt: Prompt, draft: Draft, situation: ModelContext, tuning: Tuning) -> tuple[Draft, list[str]]:
    terms, reasons = _terms(prompt, situation, tuning, _is_cold(prompt, draft.state, situation.profile)), []
    free_choice = (
        prompt.options.tool_choice in (ToolChoice.AUTO, ToolChoice.REQUIRED) and not prompt.options.chosen_tools
    )
    can_recall = free_choice and situation.errand is RequestKind.REPLY
    if can_recall:
        draft = on_arrival(draft, tuning)
        reasons += ["a new result was archived on arrival and is shown in a shorter form"] * bool(draft.revision.shown)
    if draft.tokens <= terms.hard_limit and not (can_recall and tuning.fold):
        reasons.append(
            "this request cannot recall, so it gets no new pointers" if tuning.fold else "folding is switched off"
        )
    else:
        draft, reason = decide_fold(draft, terms)
        reasons.append(reason)
    if (
        draft.plan.packets
        and (restored := restore_referents(draft)) is not draft
        and restored.tokens <= terms.hard_limit
    ):
        return restored, [*reasons, "a result refers to a folded one, which is shown again"]
    return draft, reasons


def select(prompt: Prompt, limit: float, wanted: Sequence[str] = ()) -> Route:
    selection = select_chat(prompt.conversation.messages, int(limit) - prompt.preamble_tokens, wanted)
    if isinstance(selection, Refused):
        return own_history(prompt, Decision.REFUSE, f"over the limit of {limit:,.0f} tokens, but {selection.reason}")
    reason = f"over the limit of {limit:,.0f} tokens: kept {selection.kept} chunks and left out {selection.omitted}"
    size = selection.tokens + prompt.preamble_tokens
    entries = list(selection.entries)
    # Thinking is refused behind another prefix than its own, and so is an item's id without its thinking.
    if any(round_.thinking_tokens for round_ in prompt.conversation.rounds):
        entries = [
            Edited(entry, drop_thinking=True) if isinstance(entry, Message) and entry.role is Role.ASSISTANT else entry
            for entry in entries
        ]
    route = own_history(prompt, Decision.SELECT, reason)
    return replace(route, shape=PromptSize(size, size), entries=entries, recall=Recall.TEXT)


def _abstention(prompt: Prompt, state: State, situation: ModelContext) -> str:
    if prompt.options.held_on_server:
        return "the history is held on the server"
    if prompt.options.several_replies:
        return "the request asks for several replies"
    if any(tool.name == RECALL_TOOL.name for tool in prompt.tools):
        return f"the client has its own tool named {RECALL_TOOL.name}"
    return state.plan.stopped if prompt.tokens <= window_limit(prompt, situation) else ""


def without_rewrites(prompt: Prompt, plan: Plan, decision: Decision, reason: str) -> Route:
    """The client's own history, less any thinking whose signature covers what the gateway had changed."""
    state = State(Plan(thinking_from=plan.thinking_from))
    draft = Draft(prompt.conversation, False, state, compose(prompt.conversation, state))
    route = _routed(prompt, draft, draft, Recall.NONE, [reason], cold=False) if plan.thinking_from else None
    return replace(route, decision=decision) if route else own_history(prompt, decision, reason)


def _without_unbilled_thinking(routed: Route, draft: Draft) -> Route:
    """Most providers ignore old thinking, and removing what was never billed saves nothing."""
    rounds, whole = draft.conversation.rounds, {span.round for span in draft.spans}
    gone = [it for it in rounds[:-1] if it.number < draft.plan.thinking_from or it.number not in whole]
    return replace(routed, own=replace(routed.own, tokens=routed.own.tokens - sum([it.thinking_tokens for it in gone])))


def _revise(
    prompt: Prompt, draft: Draft, situation: ModelContext, tuning: Tuning, is_agent: bool
) -> tuple[Draft, list[str]]:
    conversation = prompt.conversation
    if situation.errand is RequestKind.COUNT:
        return draft, ["this route gets the current view and changes nothing"]
    if not conversation.rounds:
        task = "\n".join(message.text for message in conversation.opening[-2:] if message.role is Role.USER)
        if tuning.think and prompt.options.output_schema is None and (program := program_for_proxy(task)):
            return draft.revised(Plan(program=program)), ["the task is hard enough for a program of steps"]
        return draft, ["a first request has nothing to fold"]
    retired = retire_thinking(draft, tuning, situation.profile)
    reasons = ["a batch of old thinking was retired"] * (retired is not draft)
    draft, more = _agent(prompt, retired, situation, tuning) if is_agent else (retired, ["a chat without tools fits"])
    return draft, reasons + more


def route(prompt: Prompt, state: State, situation: ModelContext, tuning: Tuning) -> Route:
    conversation, profile = prompt.conversation, situation.profile
    if reason := _abstention(prompt, state, situation):
        return without_rewrites(prompt, state.plan, Decision.PASS, reason)
    rounds = conversation.rounds
    promised_text_recall = any(how_to_recall(textual=True) in packet.text for packet in state.plan.packets[:1])
    is_agent = bool(prompt.tools) or promised_text_recall or is_textual_agent(conversation)
    has_calls = any(round_.exchanges for round_ in rounds)
    # An agent can recall what a wrong guess took from it. A chat or a side request cannot.
    if situation.window_is_guess and not (is_agent and (has_calls or not prompt.tools)):
        situation = replace(situation, window=None)
    limit = prompt_limit(prompt, situation, tuning)
    if (has_calls or state.plan.packets) and not is_agent:
        if prompt.tokens <= limit:
            stale = Plan(thinking_from=len(rounds) * profile.binds_thinking)
            return without_rewrites(prompt, stale, Decision.PASS, "a side request without tools cannot recall")
        is_agent, situation = (
            True,
            situation if situation.errand is RequestKind.COUNT else replace(situation, errand=RequestKind.SIDE),
        )
    may_select = prompt.tokens > limit and not has_calls and situation.errand is RequestKind.REPLY
    if may_select and not is_agent:
        return select(prompt, limit)
    by_tool = bool(prompt.tools) and profile.accepts_tools
    start = Draft(conversation, is_agent and not by_tool, state, compose(conversation, state))
    draft, reasons = _revise(prompt, start, situation, tuning, is_agent)
    in_text = draft.textual and bool(draft.plan.packets or draft.plan.shown)
    recall = Recall.TOOL if by_tool else Recall.TEXT if in_text else Recall.NONE
    routed = _routed(prompt, start, draft, recall, reasons, _is_cold(prompt, state, profile))
    # A chat that merely offers tools can outgrow the window on the user's words, which no fold removes.
    if may_select and by_tool and routed.shape.tokens > limit and (chosen := select(prompt, limit)).entries:
        return chosen
    if not profile.bills_old_thinking and (draft.plan.packets or draft.plan.thinking_from):
        routed = _without_unbilled_thinking(routed, draft)
    return routed if situation.errand is RequestKind.REPLY else replace(routed, lasts=False)
