"""One request in intervene mode, up to its first answer: route it, send it, and fall back if it is refused."""

from collections.abc import Sequence
from dataclasses import replace

from archive.sql import StorageError
from cortex.model.compose import bridged, entry_tokens
from cortex.model.plan import Plan
from cortex.model.view import Entry
from cortex.routing.router import (
    Decision,
    ModelContext,
    Recall,
    RequestKind,
    Route,
    own_history,
    prompt_limit,
    select,
    window_limit,
    without_rewrites,
)
from cortex.routing.router import route as route_request
from gateway.ledger.rows import Purpose
from gateway.proxy.headers import without
from gateway.proxy.planner import Planner
from gateway.proxy.visit import Leg, Visit
from gateway.upstream.bodies import decoded, read_body
from gateway.upstream.catalog import SMALL_PROMPT_TOKENS
from gateway.upstream.overflow import read_overflow, rejects_signature, shows_binding
from gateway.wire.request import Request

_REJECTIONS = (400, 413, 422)
_MOST_RETRIES = 4
_SHRINK = 0.9
_SMALLEST_WINDOW = 2_048


async def _error_text(leg: Leg) -> str:
    if leg.body is None:
        leg.body = await read_body(leg.response)
        await leg.close()
    return decoded(leg.response, leg.body)[:20_000].decode("utf-8", "replace")


class Exchange:
    route: Route

    def __init__(self, visit: Visit, request: Request, errand: RequestKind = RequestKind.REPLY) -> None:
        self.visit, self.request, self.prompt, self.wire = visit, request, request.prompt, request.wire
        self.facts = visit.services.catalog.facts(visit.upstream, self.prompt.model, visit.row.caller, visit.headers)
        self.planner = Planner(
            visit, visit.services.states, self.wire, self.prompt, counts_as_use=errand is RequestKind.REPLY
        )
        self._budget, self._errand = visit.budget(), errand
        self._guessed_window: int | None = None
        self._family = self.prompt.conversation.family()
        self._wanted: list[str] = []
        self._is_heavy = self.planner.needs_database or self.prompt.tokens > SMALL_PROMPT_TOKENS
        self.situation = self._situation()

    def _situation(self) -> ModelContext:
        situation = self.facts.situation(self.visit.settings, self._budget, self._errand, self._family)
        if self._guessed_window:
            return replace(situation, window=self._guessed_window, window_is_guess=False)
        return situation

    async def plan(self) -> None:
        if self.prompt.tokens > SMALL_PROMPT_TOKENS:
            await self.facts.refresh(
                self.visit.upstream, self.visit.probe_headers(), may_load=self._errand is RequestKind.REPLY
            )
            self.situation = self._situation()
        self._follow(await self.visit.work(lambda: self.planner.plan(self.situation), self._is_heavy))
        if (link := self.planner.link) and link.stored_as != self.prompt.options.continues:
            self.request.override("previous_response_id", link.stored_as)

    def _follow(self, route: Route) -> None:
        self.route = route
        self.visit.row.detail.reasons += route.reasons

    async def send(self, purpose: Purpose, extra: Sequence[Entry] = ()) -> Leg:
        """The routed request, followed by the hidden rounds so far."""
        tokens = self.route.shape.tokens + sum(map(entry_tokens, extra))
        try:
            body = self._body(extra)
        except Exception as error:
            if extra:
                raise
            self.visit.warn("the request could not be rewritten", error)
            self._follow(own_history(self.prompt, Decision.FALLBACK, "the request went as it came"))
            body, tokens = None, self.prompt.tokens
        return await self.visit.send(body, purpose, tokens)

    def _body(self, extra: Sequence[Entry]) -> bytes | None:
        """None where the client's own bytes will do."""
        route, profile, entries = self.route, self.situation.profile, self.route.entries
        if not route.rewrites and not extra and not self.request.is_overridden:
            return None
        if entries is not None or extra:
            whole = self.prompt.conversation.messages if entries is None else entries
            entries = bridged([*whole, *extra], profile.alternates_roles)
        return self.request.render(entries, route.recall is Recall.TOOL, profile)

    async def open(self) -> Leg:
        """The first answer that is not a rejection, or the rejection that stands."""
        self.visit.headers = [*without(self.visit.headers, b"accept-encoding"), (b"accept-encoding", b"identity")]
        leg = await self.send(Purpose.ANSWER)
        for _ in range(_MOST_RETRIES):
            if leg.response.status_code not in _REJECTIONS or not await self._recover(leg):
                break
            leg = await self.send(Purpose.RETRY)
        if leg.response.status_code in (400, 422) and self.route.rewrites and not read_overflow(await _error_text(leg)):
            leg = await self._without_additions() or await self._fall_back(leg)
        if leg.response.status_code == 200 and self._guessed_window:
            self.facts.learn_window(self._guessed_window)
        return leg

    async def overflowed(self, leg: Leg) -> bool:
        """Whether the upstream found this leg's prompt too long, which is then learned from."""
        overflow = read_overflow(await _error_text(leg)) if leg.response.status_code in _REJECTIONS else None
        if overflow:
            self.facts.learn_overflow(overflow, self._family, leg.record.estimated_tokens)
            self.visit.row.detail.reasons.append("the upstream found the prompt too long")
            self.situation = self._situation()
        return overflow is not None

    async def expand(self, words: str) -> bool:
        """Select again with more of what was missed, or at last send everything. False if neither is left to try."""
        prompt, settings = self.prompt, self.visit.settings
        if self.route.decision is not Decision.SELECT:
            return False
        if len(self._wanted) < settings.expansions:
            self._wanted.append(words)
            limit = prompt_limit(prompt, self.situation, settings)
            wider = await self.visit.work(lambda: select(prompt, limit, self._wanted), heavy=True)
            if wider.decision is Decision.SELECT and wider.entries != self.route.entries:
                self._follow(replace(wider, reasons=("the selection was expanded",)))
                return True
        if prompt.tokens > window_limit(prompt, self.situation):
            return False
        self._follow(own_history(prompt, Decision.FALLBACK, "a selection was not enough, so everything was sent"))
        return True

    async def _recover(self, leg: Leg) -> bool:
        """Learn from an overflow or a rejected signature. True if there is now something better to send."""
        before, rounds = self.route.shape.tokens, len(self.prompt.conversation.rounds)
        if await self.overflowed(leg):
            seemed_to_fit = before <= window_limit(self.prompt, self.situation)
            if self.situation.window_is_guess and not seemed_to_fit:
                self._guessed_window = self.situation.window
                self.situation = self._situation()
            elif seemed_to_fit and before >= _SMALLEST_WINDOW:
                # The error did not say by how much. The guess is kept only if the next try is answered.
                self._guessed_window = int(before * self.situation.ratio * _SHRINK)
                self.situation = self._situation()
            routed = await self.visit.work(lambda: self.planner.plan(self.situation), heavy=True)
            if routed.shape.tokens < before:
                self._follow(routed)
            return routed.shape.tokens < before
        if not rejects_signature(await _error_text(leg)) or self.planner.state.plan.thinking_from >= rounds:
            return False
        if shows_binding(await _error_text(leg)):
            self.facts.learn_quirks({"binds_thinking": True})
        self.situation = self._situation()
        self.visit.warn("a thinking signature was rejected, so all earlier thinking was removed")
        if not await self._commit(Plan(thinking_from=rounds)):
            return False
        routed = await self.visit.work(lambda: self.planner.plan(self.situation), heavy=True)
        self._follow(replace(routed, shape=replace(routed.shape, fresh=routed.shape.tokens)))
        return True

    async def _without_additions(self) -> Leg | None:
        """The answer to a request without the gateway's cache markers, or its hidden rounds, if that helps."""
        marked, situation, route = self._body(()), self.situation, self.route
        self.situation = replace(situation, profile=situation.profile.model_copy(update={"accepts_markers": False}))
        if self._body(()) != marked and (leg := await self.send(Purpose.RETRY)).response.status_code not in _REJECTIONS:
            if leg.response.status_code == 200:
                self.facts.learn_quirks({"accepts_markers": False})
            self.visit.row.detail.reasons.append("the upstream refused the gateway's cache markers")
            return leg
        self.situation = situation
        state, rounds = self.planner.state, len(self.prompt.conversation.rounds)
        if not any(number >= max(state.plan.hidden_from, state.plan.frontier) for number in state.hidden):
            return None
        revision = Plan(hidden_from=rounds, thinking_from=rounds if situation.profile.binds_thinking else 0)
        bare = replace(state, plan=state.plan.then(revision))
        self.route = route_request(self.prompt, bare, replace(situation, errand=RequestKind.COUNT), self.visit.settings)
        if (leg := await self.send(Purpose.RETRY)).response.status_code in _REJECTIONS:
            self.route = route
            return None
        if leg.response.status_code == 200:
            await self._commit(revision)
        self.visit.row.detail.reasons.append("the upstream refused earlier hidden rounds, so they are left out")
        return leg

    async def _fall_back(self, refused: Leg) -> Leg:
        status, rounds = refused.response.status_code, len(self.prompt.conversation.rounds)
        reason = f"the upstream refused a rewritten request with HTTP {status}, so this conversation goes as it is"
        stop = Plan(thinking_from=rounds * self.situation.profile.binds_thinking, stopped=reason)
        self._follow(without_rewrites(self.prompt, stop, Decision.FALLBACK, reason))
        leg = await self.send(Purpose.RETRY)
        if leg.response.status_code == 200:
            await self._commit(stop)
        # An overflow would hide the real complaint, and send the client off to compact.
        return refused if await self.overflowed(leg) else leg

    async def _commit(self, revision: Plan) -> bool:
        if self._errand is not RequestKind.REPLY:
            return False
        try:
            await self.visit.work(lambda: self.planner.commit(revision, self.situation), self._is_heavy)
        except StorageError as error:
            self.visit.warn(f"a decision could not be stored, so the next request must find it again: {error}")
            self.planner.adopt(revision)
        return True
