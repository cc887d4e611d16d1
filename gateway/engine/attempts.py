"""Get a first answer: route the request, send it, and send something better if it is refused."""

from collections.abc import Sequence
from dataclasses import replace

from cortex.check.server_errors import complaint_about_unparsed_call
from cortex.model.compose import bridged, entry_tokens
from cortex.model.plan import Plan
from cortex.model.view import Entry
from cortex.routing.limits import window_limit
from cortex.routing.route import Decision, Recall, Route, own_history
from cortex.routing.router import without_rewrites
from gateway.engine.context import TurnContext
from gateway.engine.planner import Planner
from gateway.engine.steps import SLOW, Answered, Outcome, Rejected, Send, Stage
from gateway.ledger.rows import Purpose
from gateway.upstream.catalog import SMALL_PROMPT_TOKENS
from gateway.upstream.overflow import read_overflow, rejects_signature, shows_binding

_INVALID = (400, 422)
_TOO_LARGE = 413
_MOST_RETRIES = 4
_SHRINK = 0.9
_SMALLEST_WINDOW = 2_048


def _is_refusal(outcome: Outcome) -> bool:
    """The upstream objects to the request itself. A rate limit or an outage says nothing about that."""
    return isinstance(outcome, Rejected) and outcome.status in (*_INVALID, _TOO_LARGE)


class UpstreamAttempts:
    route: Route
    """What is being sent."""

    def __init__(self, context: TurnContext, planner: Planner) -> None:
        self._context = context
        self._prompt = context.prompt
        self._trace = context.trace
        self._planner = planner
        self._guessed_window: int | None = None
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
            if not isinstance(outcome, Rejected) or not _is_refusal(outcome):
                break
            yield SLOW
            if not self._recover(outcome):
                break
            outcome = yield from self.send(Purpose.RETRY)
        if isinstance(outcome, Rejected) and self._may_be_our_doing(outcome):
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
        return outcome

    def overflowed(self, outcome: Outcome) -> bool:
        """Whether the upstream found the latest prompt too long, which is then learned from."""
        if not isinstance(outcome, Rejected) or not _is_refusal(outcome):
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
        self._trace.model = self.model

    def _body(self, hidden: Sequence[Entry] = ()) -> bytes | None:
        """None where the client's own bytes will do."""
        request, profile, entries = self._context.request, self.model.profile, self.route.entries
        if not self.route.rewrites and not hidden and not request.is_overridden:
            return None
        if entries is not None or hidden:
            history = self._prompt.conversation.messages if entries is None else entries
            entries = bridged([*history, *hidden], profile.alternates_roles)
        return request.render(entries, self.route.recall is Recall.TOOL, profile)

    def _recover(self, rejection: Rejected) -> bool:
        """Learn from an overflow or from refused thinking. True if there is now something better to send."""
        if self.overflowed(rejection):
            return self._send_less()
        return rejects_signature(rejection.error) and self._remove_thinking(rejection)

    def _send_less(self) -> bool:
        before = self.route.size.tokens
        seemed_to_fit = before <= window_limit(self._prompt, self.model)
        # Where the error does not state the window, a guess is tried. It is kept only if the next try is answered.
        if self.model.window_is_guess and not seemed_to_fit:
            self._guessed_window = self.model.window
        elif seemed_to_fit and before >= _SMALLEST_WINDOW:
            self._guessed_window = int(before * self.model.ratio * _SHRINK)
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

    def _may_be_our_doing(self, rejection: Rejected) -> bool:
        if complaint_about_unparsed_call(self._prompt, rejection.error):
            return False
        return rejection.status in _INVALID and self.route.rewrites and not read_overflow(rejection.error)

    def _give_way(self, refused: Rejected) -> Stage[Outcome]:
        """Take the gateway's changes out of a refused request, the least useful ones first."""
        for attempt in (self._without_markers, self._without_hidden_rounds):
            outcome = yield from attempt()
            if outcome and not _is_refusal(outcome):
                return outcome
        return (yield from self._with_own_history(refused))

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

    def _with_own_history(self, refused: Rejected) -> Stage[Outcome]:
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
