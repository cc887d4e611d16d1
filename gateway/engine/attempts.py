"""Get a first answer: route the request, send it, and send something better if it is refused."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from cortex.check.server_errors import complaint_about_unparsed_call
from cortex.model.compose import bridged, entry_tokens
from cortex.model.conversation import Message, Role
from cortex.model.plan import Plan
from cortex.model.view import Edited, Entry
from cortex.routing.limits import window_limit
from cortex.routing.route import Decision, Recall, RequestKind, Route, own_history
from cortex.routing.router import without_rewrites
from gateway.engine.context import TurnContext
from gateway.engine.planner import Planner
from gateway.engine.steps import SLOW, Answered, Outcome, Rejected, Send, Stage
from gateway.ledger.rows import Purpose
from gateway.upstream.catalog import SMALL_PROMPT_TOKENS
from gateway.upstream.refusals import (
    has_too_many_tools,
    may_hide_overflow,
    own_words,
    quirks_named_in,
    read_overflow,
    rejects_signature,
    shows_binding,
)
from gateway.wire.dialects import optional_fields
from gateway.wire.jsonio import Json, loads

_INVALID = (400, 422)
_TOO_LARGE = 413
_SERVER_ERROR = 500
_MOST_RETRIES = 4
_SHRINKS = (0.9, 0.75, 0.5, 0.5)
"""Of a prompt that overflowed an unknown window, the share that each further try keeps."""
_BLIND_SHARES = (0.5, 0.25)
"""The same where the error gives no cause at all."""
_LARGE_PROMPT_TOKENS = 8_000
_SMALLEST_WINDOW = 2_048


def is_refusal(outcome: Outcome) -> TypeGuard[Rejected]:
    """The upstream objects to the request itself. A rate limit or an outage says nothing about that."""
    if not isinstance(outcome, Rejected) or outcome.is_late:
        return False
    if outcome.status == _SERVER_ERROR:  # Local servers give it for an exception in a chat template too.
        return bool(read_overflow(outcome.error) or quirks_named_in(outcome.error))
    return outcome.status in (*_INVALID, _TOO_LARGE)


class UpstreamAttempts:
    route: Route
    """What is being sent."""

    def __init__(self, context: TurnContext, planner: Planner) -> None:
        self._context = context
        self._prompt = context.prompt
        self._trace = context.trace
        self._planner = planner
        self._guessed_window: int | None = None
        self._overflows = 0
        self._tried_quirks: dict[str, object] = {}
        """What errors have suggested. The gateway believes it once a request that follows it is answered."""
        self._is_answered = False
        self._update_model()

    def first_answer(self) -> Stage[Outcome]:
        """The first outcome that is not a refusal, or the refusal that stands."""
        if self._planner.needs_database or self._prompt.tokens > SMALL_PROMPT_TOKENS:
            yield SLOW
        self.follow(self._planner.plan(self.model))
        link = self._planner.link
        if link and link.stored_as != self._prompt.options.continues:
            self._context.request.override("previous_response_id", link.stored_as)

        outcome = yield from self.send(Purpose.ANSWER)
        for _ in range(_MOST_RETRIES):
            if not is_refusal(outcome):
                break
            yield SLOW
            if not self._recover(outcome):
                break
            outcome = yield from self.send(Purpose.RETRY)
        if is_refusal(outcome) and self._is_unexplained(outcome):
            outcome = yield from self._give_way(outcome)

        self._is_answered = isinstance(outcome, Answered)
        if self._is_answered and self._guessed_window:
            self._context.facts.learn_window(self._guessed_window)
        return outcome

    @property
    def plan(self) -> Plan:
        return self._planner.state.plan

    def follow(self, route: Route) -> None:
        self.route = route
        self._trace.reasons += route.reasons
        self._trace.fell_back = route.decision is Decision.FALLBACK
        if not self._is_answered:
            self._trace.route = route

    def send(self, purpose: Purpose, hidden: Sequence[Entry] = (), is_aside: bool = False) -> Stage[Outcome]:
        """Send the routed request, followed by the hidden rounds so far."""
        try:
            body = self._body(hidden)
        except Exception as error:
            if hidden:
                raise
            self._trace.own_fault("the request could not be rewritten", error)
            self.follow(own_history(self._prompt, Decision.FALLBACK, "the request went as it came"))
            body = None
        tokens = self.route.size.tokens + sum(map(entry_tokens, hidden))
        outcome = yield Send(body, self._trace.add_call(purpose, tokens), is_aside)
        assert outcome is not None
        if isinstance(outcome, Answered) and self._tried_quirks:
            self._context.facts.learn_quirks(self._tried_quirks)
            self._trace.reasons.append(f"the upstream's error showed its profile: {', '.join(self._tried_quirks)}")
            self._tried_quirks = {}
        return outcome

    def go_on_from(self, reply: Json) -> None:
        """The next request follows this reply, in whatever the provider keeps for it."""
        request = self._context.request
        for name, value in self._context.wire.next_round_fields(request.field, reply).items():
            request.override(name, value)

    def adapt(self, rejection: Rejected, hidden: Sequence[Entry] = ()) -> bool:
        """Meet a rule that the error names. True if that changes the request, which is then worth sending again."""
        quirks = quirks_named_in(rejection.error)
        if not quirks and (refused := self._fields_named_in(rejection.error, hidden)):
            quirks = {"refused_fields": tuple(sorted({*self.model.profile.refused_fields, *refused}))}
        if not quirks:
            return False
        before, tried = self._body(hidden), self._tried_quirks
        self._try_quirks(tried | quirks)
        if self._body(hidden) != before:
            return True
        self._try_quirks(tried)
        return False

    def forget_tries(self) -> None:
        """What was tried has not helped, so an answer to another request must not confirm it."""
        self._try_quirks({})

    def _try_quirks(self, quirks: dict[str, object]) -> None:
        self._tried_quirks = quirks
        self._update_model()

    def _fields_named_in(self, error: str, hidden: Sequence[Entry]) -> set[str]:
        """Of the optional fields in replies that the gateway sends and the client has not."""
        own = set(self._prompt.conversation.messages)
        fields = {self.model.profile.reasoning_field or ""}
        for entry in (*(self.route.entries or ()), *hidden):
            message = entry.message if isinstance(entry, Edited) else entry
            if isinstance(message, Message) and message.role is Role.ASSISTANT and message not in own:
                fields |= optional_fields(loads(message.source))
        return fields.intersection(re.findall(r"\w+", own_words(error)))

    def overflowed(self, outcome: Outcome) -> bool:
        """Whether the upstream found the latest prompt too long, which is then learned from."""
        if not is_refusal(outcome):
            return False
        overflow = read_overflow(outcome.error)
        if overflow is None:
            return False
        family = self._prompt.conversation.family()
        self._context.facts.learn_overflow(overflow, family, self._trace.calls[-1].estimated_tokens)
        self._trace.reasons.append("the upstream found the prompt too long")
        self._update_model()
        return True

    def _update_model(self) -> None:
        self.model = self._context.model()
        if self._guessed_window:
            self.model = replace(self.model, window=self._guessed_window, window_is_guess=False)
        if self._tried_quirks:
            self.model = replace(self.model, profile=self.model.profile.model_copy(update=self._tried_quirks))
        self._trace.model = self.model

    def _body(self, hidden: Sequence[Entry] = ()) -> bytes | None:
        """None where the client's own bytes will do."""
        request, profile, entries = self._context.request, self.model.profile, self.route.entries
        if not (self.route.rewrites or hidden or request.is_overridden or profile.signs_calls):
            return None
        if entries is not None or hidden:
            history = self._prompt.conversation.messages if entries is None else entries
            entries = bridged([*history, *hidden], profile.alternates_roles)
        return request.render(entries, self.route.recall is Recall.TOOL, profile, self.route.keeps_head)

    def _recover(self, rejection: Rejected) -> bool:
        """Learn from an error that names its cause. True if there is now something better to send."""
        if self.overflowed(rejection):
            return self._send_less()
        if rejects_signature(rejection.error):
            return self._remove_thinking(rejection)
        if has_too_many_tools(rejection.error) and self.route.recall is Recall.TOOL:
            self._try_quirks(self._tried_quirks | {"most_tools": len(self._prompt.tools)})
            self.follow(self._planner.plan(self.model))
            return True
        return self.adapt(rejection)

    def _send_less(self) -> bool:
        before = self.route.size.tokens
        seemed_to_fit = before <= window_limit(self._prompt, self.model)
        # Where the error does not state the window, a guess is tried. It is kept only if the next try is answered.
        if self.model.window_is_guess and not seemed_to_fit:
            self._guessed_window = self.model.window
        elif seemed_to_fit and before >= _SMALLEST_WINDOW:
            self._guessed_window = int(before * self.model.ratio * _SHRINKS[self._overflows])
        self._overflows += 1
        self._update_model()
        smaller = self._planner.plan(self.model)
        if smaller.size.tokens >= before:
            return False
        self.follow(smaller)
        return True

    def _remove_thinking(self, rejection: Rejected) -> bool:
        rounds = len(self._prompt.conversation.rounds)
        if self._planner.state.plan.thinking_from >= rounds:
            return False
        if shows_binding(rejection.error):
            self._context.facts.learn_quirks({"binds_thinking": True})
            self._update_model()
        self._trace.warn("a thinking signature was rejected, so all earlier thinking was removed")
        self._planner.keep(Plan(thinking_from=rounds), self.model)
        routed = self._planner.plan(self.model)
        self.follow(replace(routed, size=replace(routed.size, fresh=routed.size.tokens)))
        return True

    def _is_unexplained(self, rejection: Rejected) -> bool:
        return not read_overflow(rejection.error) and not complaint_about_unparsed_call(self._prompt, rejection.error)

    def _give_way(self, refused: Rejected) -> Stage[Outcome]:
        """Try what may cure a refusal whose cause is not known.

        The gateway's own changes go first, the least useful ones foremost. But a longer prompt is sent only after a
        shorter one was refused too, since the cause may be an overflow in words that the gateway does not know.
        """
        self.forget_tries()
        may_be_our_doing = self.route.rewrites and refused.status != _TOO_LARGE
        own_is_longer = self._prompt.tokens > self.route.size.tokens
        smaller, own = partial(self._smaller, refused, self.route), partial(self.own_history, refused)
        tries: list[Callable[[], Stage[Outcome | None]]] = [smaller]
        if may_be_our_doing and own_is_longer:
            tries = [self._without_markers, self._without_hidden_rounds, smaller, own]
        elif may_be_our_doing:
            tries = [self._without_markers, self._without_hidden_rounds, own, smaller]
        standing: Outcome = refused
        for attempt in tries:
            outcome = yield from attempt()
            if outcome and not is_refusal(outcome):
                return outcome
            if outcome and attempt is own:
                standing = outcome
        return standing

    def _smaller(self, refused: Rejected, refused_route: Route) -> Stage[Outcome | None]:
        """Nothing of a smaller prompt is kept unless it is answered."""
        facts, size = self._context.facts, refused_route.size.tokens
        tokens = int(size * self.model.ratio)
        may_be_too_long = tokens >= _LARGE_PROMPT_TOKENS and not facts.has_answered(tokens)
        if self._context.kind is RequestKind.COUNT or not may_hide_overflow(refused.error):
            return None
        if not may_be_too_long and refused.status != _TOO_LARGE:
            return None
        for share in _BLIND_SHARES:
            yield SLOW
            trial = self._planner.try_out(replace(self.model, window=int(tokens * share), window_is_guess=False))
            if trial is None or trial.size.tokens >= size:
                continue
            size = trial.size.tokens
            self.follow(replace(trial, reasons=("the upstream refused a long prompt, so a shorter one was tried",)))
            outcome = yield from self.send(Purpose.RETRY)
            if isinstance(outcome, Answered):
                facts.suspect_window(tokens)
                if trial.revision and trial.lasts:
                    yield SLOW
                    self._planner.keep(trial.revision, self.model)
            if not is_refusal(outcome):
                return outcome
        self.follow(replace(refused_route, reasons=()))
        return None

    def _without_markers(self) -> Stage[Outcome | None]:
        quirk, marked = {"accepts_markers": False}, self._body()
        self.model = replace(self.model, profile=self.model.profile.model_copy(update=quirk))
        outcome = None
        if self._body() != marked:
            outcome = yield from self.send(Purpose.RETRY)
        if isinstance(outcome, Answered):
            self._context.facts.learn_quirks(quirk)
            self._trace.reasons.append("the upstream refused the gateway's cache markers")
        self._update_model()
        return outcome

    def _without_hidden_rounds(self) -> Stage[Outcome | None]:
        state = self._planner.state
        if not any(number >= max(state.plan.hidden_from, state.plan.frontier) for number in state.hidden):
            return None
        revision = replace(self._without_bound_thinking(), hidden_from=len(self._prompt.conversation.rounds))
        yield SLOW
        bare = self._planner.view_with(revision, self.model)
        self.follow(
            replace(bare, reasons=("the upstream refused the request, so earlier hidden rounds were left out",))
        )
        return (yield from self._send_and_keep(revision))

    def own_history(self, refused: Rejected) -> Stage[Outcome]:
        """Send what the client sent. If that is answered, the conversation is no longer rewritten."""
        reason = f"the upstream refused a rewritten request with HTTP {refused.status}, so the client's own was sent"
        revision = replace(self._without_bound_thinking(), stopped=reason)
        self.follow(without_rewrites(self._prompt, revision, Decision.FALLBACK, reason))
        outcome = yield from self._send_and_keep(revision)
        # An overflow would hide the real complaint, and send the client off to compact.
        return refused if self.overflowed(outcome) else outcome

    def _without_bound_thinking(self) -> Plan:
        """Such thinking does not outlive a change to what stood before it."""
        if self.model.profile.binds_thinking:
            return Plan(thinking_from=len(self._prompt.conversation.rounds))
        return Plan()

    def _send_and_keep(self, revision: Plan) -> Stage[Outcome]:
        outcome = yield from self.send(Purpose.RETRY)
        if isinstance(outcome, Answered):
            yield SLOW
            self._planner.keep(revision, self.model)
        return outcome
