"""Route a request on its conversation's state, and commit what was decided before any of it is sent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from archive.sql import StorageError
from cortex.model.conversation import Part
from cortex.model.identity import name_of
from cortex.model.plan import Plan, State
from cortex.model.prompt import Prompt
from cortex.model.view import Entry
from cortex.routing.router import Decision, ModelContext, Recall, RequestKind, Route, own_history, route
from gateway.proxy.visit import Visit
from gateway.storage.records import Link, Record
from gateway.storage.states import States, plan_key, state_of
from gateway.wire.base import Wire


class Planner:
    def __init__(self, visit: Visit, states: States, wire: Wire, prompt: Prompt, counts_as_use: bool = True) -> None:
        self._visit, self._states, self._wire, self._prompt = visit, states, wire, prompt
        self._counts_as_use = counts_as_use
        self._added = Plan()
        self._deferred: dict[bytes, Record] = {}

    @property
    def needs_database(self) -> bool:
        return bool(self._prompt.conversation.rounds or self._prompt.options.continues)

    @cached_property
    def conversation_id(self) -> str:
        return self._states.id_of(self._visit.row.caller, self._prompt)

    def id_with(self, reply: Sequence[Part]) -> str:
        """The first reply is part of the id."""
        return self.conversation_id if self._prompt.conversation.next_number else name_of(self._prompt, reply)

    @cached_property
    def _stored(self) -> State:
        conversation = self._prompt.conversation
        if not conversation.rounds:
            return State()
        loaded = self._states.load(self._visit.row.caller, self.conversation_id, self._counts_as_use)
        return state_of(self._prompt, self._wire, *loaded)

    @property
    def state(self) -> State:
        return replace(self._stored, plan=self._stored.plan.then(self._added)) if self._added else self._stored

    @cached_property
    def link(self) -> Link | None:
        continues = self._prompt.options.continues
        return self._states.link(self._visit.row.caller, continues) if continues else None

    def plan(self, situation: ModelContext) -> Route:
        """If anything fails, the request goes as the last good prefix and the new messages, or else as it came."""
        for attempt in (situation, replace(situation, errand=RequestKind.COUNT)):
            try:
                routed = route(self._prompt, self.state, attempt, self._visit.settings)
                if routed.draft and routed.revision and routed.lasts:
                    self.commit(routed.revision, situation, routed.draft.texts)
                elif routed.draft and routed.revision:
                    self._states.save(self._visit.row.caller, self.conversation_id, self._wire, {}, routed.draft.texts)
                routed = self._linked(routed)
                return routed if attempt is situation else replace(routed, reasons=("nothing new could be decided",))
            except StorageError as error:
                self._visit.warn(f"nothing was folded, as the archive cannot be written: {error}")
            except Exception as error:
                self._visit.warn("routing failed", error)
        return own_history(self._prompt, Decision.FALLBACK, "the gateway failed, so the request went as it came")

    def _linked(self, routed: Route) -> Route:
        """A chain on the server keeps the tool list that it began with, and owes results for its recalls."""
        if not self.link:
            return routed
        entries: list[Entry] = [*self.link.answers, *self._prompt.conversation.messages]
        offers = self._prompt.tools and self.link.offers_recall and not self._prompt.options.background
        recall = Recall.TOOL if offers else Recall.NONE
        return replace(routed, entries=entries if self.link.answers else None, recall=recall)

    def commit(self, revision: Plan, situation: ModelContext, texts: tuple[str, ...] = ()) -> None:
        conversation = self._prompt.conversation
        # Some clients vary their last message from one request to the next, so a decision hangs on the last reply.
        # Bound thinking is valid for one exact request, so there it hangs on all of it.
        key = plan_key(conversation.key if situation.profile.binds_thinking else conversation.anchor)
        if conversation.rounds:
            self._states.save(self._visit.row.caller, self.conversation_id, self._wire, {key: revision}, texts)
        else:
            self._deferred[key] = self._added.then(revision)
        self.adopt(revision)

    def adopt(self, revision: Plan) -> None:
        """For the rest of this request."""
        self._added = self._added.then(revision)

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    def with_deferred(self, records: Mapping[bytes, Record]) -> dict[bytes, Record]:
        """A first request's decisions wait for its reply, which gives the conversation its id."""
        return {**self._deferred, **records}
