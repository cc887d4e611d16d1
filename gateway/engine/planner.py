"""Route a request on its conversation's state. Every change of that state is committed here, before it is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from archive.sql import StorageError
from cortex.model.cached import cached_property
from cortex.model.conversation import Part
from cortex.model.identity import name_of, origin_of
from cortex.model.plan import Hidden, Plan, State
from cortex.model.view import Entry
from cortex.routing.route import Decision, ModelContext, Recall, RequestKind, Route, own_history
from cortex.routing.router import route
from gateway.engine.context import TurnContext
from gateway.storage.records import Link, Record
from gateway.storage.states import LINK_KEY, hidden_key, link_holder, plan_key, state_of

_NO_PLAN, _NO_STATE = Plan(), State()


class Planner:
    def __init__(self, context: TurnContext) -> None:
        self._context = context
        self._prompt = context.prompt
        self._conversation = context.prompt.conversation
        self._trace = context.trace
        self._added = _NO_PLAN
        self._deferred: dict[bytes, Record] = {}
        """A first request's decisions wait for its reply, which gives the conversation its id."""

    @property
    def needs_database(self) -> bool:
        return bool(self._conversation.rounds or self._prompt.options.continues)

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    @cached_property
    def conversation_id(self) -> str:
        return self._context.states.id_of(self._trace.caller, self._prompt)

    def id_with(self, reply: Sequence[Part]) -> str:
        """The conversation's id once this reply has come. The first reply is part of it."""
        if self.link:
            return self.link.conversation
        return self.conversation_id if self._conversation.next_number else name_of(self._prompt, reply)

    @cached_property
    def link(self) -> Link | None:
        """What is known of the reply on the server that this request continues."""
        continues = self._prompt.options.continues
        return self._context.states.link(self._trace.caller, continues) if continues else None

    @cached_property
    def _stored(self) -> State:
        if not self._conversation.rounds:
            return _NO_STATE
        records, use = self._context.states.load(
            self._trace.caller,
            self.conversation_id,
            now=self._trace.time,
            counts_as_use=self._context.kind is RequestKind.REPLY,
        )
        return state_of(self._prompt, self._context.wire, records, use, self._trace.time)

    @property
    def state(self) -> State:
        return self._state_with(self._added) if self._added else self._stored

    def _state_with(self, revision: Plan) -> State:
        return replace(self._stored, plan=self._stored.plan.then(revision))

    def plan(self, model: ModelContext) -> Route:
        """Decide what to send, and commit that. Never fails.

        If nothing can be decided or stored, the last good prefix goes with the new messages, or else the request
        goes as it came.
        """
        try:
            return self._decide(model)
        except StorageError as error:
            self._trace.warn(f"nothing was folded, as the archive cannot be written: {error}")
        except Exception as error:
            self._trace.own_fault("routing failed", error)
        try:
            return replace(self.view_with(Plan(), model), reasons=("nothing new could be decided",))
        except Exception as error:
            self._trace.own_fault("earlier decisions could not be replayed", error)
        return own_history(self._prompt, Decision.FALLBACK, "the gateway failed, so the request went as it came")

    def view_with(self, revision: Plan, model: ModelContext) -> Route:
        """The present view with one more revision. Nothing is decided or stored."""
        state = self._state_with(self._added.then(revision))
        counting = replace(model, kind=RequestKind.COUNT)
        return self._linked(route(self._prompt, state, counting, self._context.settings))

    def try_out(self, model: ModelContext) -> Route | None:
        """A route whose texts are archived, but whose decisions count only if they are given to `keep`."""
        try:
            routed = route(self._prompt, self.state, model, self._context.settings)
            if routed.draft and routed.revision:
                self._save(self.conversation_id, {}, routed.draft.texts)
        except StorageError as error:
            self._trace.warn(f"nothing was folded, as the archive cannot be written: {error}")
            return None
        return self._linked(routed)

    def _decide(self, model: ModelContext) -> Route:
        routed = route(self._prompt, self.state, model, self._context.settings)
        if routed.draft and routed.revision:
            if routed.lasts:
                self._commit(routed.revision, model, routed.draft.texts)
            else:
                self._save(self.conversation_id, {}, routed.draft.texts)
        elif routed.revision:
            # A selection points to nothing in the archive, so it can be sent even if it cannot be stored.
            self.keep(routed.revision, model)
        return self._linked(routed)

    def _linked(self, routed: Route) -> Route:
        """A chain on the server keeps the tool list that it began with, and owes results for its recalls."""
        if not self.link:
            return routed
        entries: list[Entry] = [*self.link.answers, *self._conversation.messages]
        offers_recall = self._prompt.tools and self.link.offers_recall and not self._prompt.options.background
        recall = Recall.TOOL if offers_recall else Recall.NONE
        return replace(routed, entries=entries if self.link.answers else None, recall=recall)

    def keep(self, revision: Plan, model: ModelContext) -> None:
        """Adopt a revision, such as what a refusal has shown. It holds for this request even if it cannot be stored."""
        try:
            if self._context.kind is RequestKind.REPLY:
                self._commit(revision, model)
                return
        except StorageError as error:
            self._trace.warn(f"a decision could not be stored, so the next request must find it again: {error}")
        self._added = self._added.then(revision)

    def _commit(self, revision: Plan, model: ModelContext, texts: Sequence[str] = ()) -> None:
        # Some clients vary their last message from one request to the next, so a decision hangs on the last reply.
        # Bound thinking is valid for one exact request, so there it hangs on all of it.
        key = plan_key(self._conversation.key if model.profile.binds_thinking else self._conversation.anchor)
        if self._conversation.rounds:
            self._save(self.conversation_id, {key: revision}, texts)
        else:
            self._deferred[key] = self._added.then(revision)
        self._added = self._added.then(revision)

    def remember(self, reply: Sequence[Part], hidden: Hidden | None, links: Mapping[str, Link]) -> None:
        """Commit what the next request will need of this reply. `links` are by the reply id that the client knows."""
        records = dict(self._deferred)
        if hidden:
            origin = origin_of(self._prompt, self._conversation.next_number)
            key = hidden_key(self._context.wire, self._conversation.echo_of(reply), origin)
            records[key] = replace(hidden, origin=origin)
        try:
            if records:
                self._save(self.id_with(reply), records)
            for reply_id, link in links.items():
                self._save(link_holder(reply_id), {LINK_KEY: link})
        except StorageError as error:
            self._trace.warn(f"this reply's hidden rounds will be missing from the next request: {error}")

    def _save(self, holder: str, records: Mapping[bytes, Record], texts: Sequence[str] = ()) -> None:
        self._context.states.save(self._trace.caller, holder, self._context.wire, records, texts)
