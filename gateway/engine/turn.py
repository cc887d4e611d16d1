"""One request and its reply, with every upstream call between them.

step = turn.start()
while isinstance(step, Send):
    step = turn.take(outcome_of(step))
turn.close()
"""

from cortex.folding.fold import prepare
from cortex.model.prompt import Reply
from cortex.routing.route import Decision, Recall, RequestKind, Route
from gateway.engine.attempts import UpstreamAttempts
from gateway.engine.context import TurnContext
from gateway.engine.hidden_rounds import HiddenRounds
from gateway.engine.labels import label
from gateway.engine.learning import learn_from_dropped_reasoning, learn_from_usage
from gateway.engine.planner import Planner
from gateway.engine.steps import Answered, Fail, Finish, Outcome, Rejected, Send, Slow, Stage, Step
from gateway.storage.snapshots import Snapshot
from gateway.wire.jsonio import Json


class Turn:
    """Promises that whatever a request points to is stored before it is sent, and that a hidden round is stored
    before the client has the reply that it led to."""

    def __init__(self, context: TurnContext) -> None:
        self.context = context
        self.shown_rounds: list[Json] = []
        """The client's part of each round so far. It stays empty where the first reply goes unchanged."""
        context.trace.prompt = context.prompt
        self._planner = Planner(context)
        self._attempts = UpstreamAttempts(context, self._planner)
        self._interrupted: Json | None = None
        self._stages = self._run()

    def _run(self) -> Stage[Finish | Fail]:
        outcome = yield from self._attempts.first_answer()
        if not self.reads_reply and not self.shown_rounds:
            if isinstance(outcome, Rejected):
                return Fail(outcome)
            if outcome.body:
                self.context.trace.reply = self.context.wire.read_reply(outcome.body)
            return Finish(None)
        hidden_rounds = HiddenRounds(self.context, self._planner, self._attempts, self.shown_rounds)
        return (yield from hidden_rounds.run(outcome))

    def start(self) -> Step:
        return self.resume()

    def take(self, outcome: Outcome) -> Step:
        """The next step, given the outcome of the last `Send`."""
        step = self.advance(outcome)
        return self.resume() if isinstance(step, Slow) else step

    def advance(self, outcome: Outcome | None = None) -> Step | Slow:
        """`start` and `take` for an event loop. It stops before slow work, which `resume` does in another thread."""
        if outcome:
            self._note(outcome)
        try:
            step = self._stages.send(outcome)
        except StopIteration as stopped:
            last: Finish | Fail = stopped.value
            return last
        if isinstance(step, Send) and self._interrupted:
            self.shown_rounds.append(self._interrupted)
            self._interrupted = None
        return step

    def resume(self) -> Step:
        step = self.advance()
        while isinstance(step, Slow):
            step = self.advance()
        return step

    def _note(self, outcome: Outcome) -> None:
        call = self.context.trace.calls[-1]
        if isinstance(outcome, Answered):
            call.http_status = 200
            call.usage = call.usage or self.context.wire.usage_in(outcome.body)
            learn_from_dropped_reasoning(self.context, outcome.body)
            return
        self._interrupted = outcome.shown
        # A refusal is not billed, whichever status it came under.
        if not call.http_status or (outcome.status < 500 and not outcome.is_late):
            call.http_status = outcome.status

    @property
    def route(self) -> Route:
        """What the latest `Send` was made of."""
        return self._attempts.route

    @property
    def reads_reply(self) -> bool:
        """False where no reply could be changed, so that it can be relayed as it arrives."""
        context, options = self.context, self.context.prompt.options
        if context.kind is not RequestKind.REPLY or options.several_replies or options.background:
            return False
        return self.route.recall is not Recall.NONE or context.checks or self._planner.has_deferred

    def close(self, relayed: Reply | None = None) -> Snapshot | None:
        """Complete the trace, however the turn has ended. Gives the history to store, if it is an agent's.

        `relayed` is a reply that went to the client without the turn reading it.
        """
        trace, prompt = self.context.trace, self.context.prompt
        if trace.route is None or self.context.kind is not RequestKind.REPLY:
            return None
        trace.reply = relayed or trace.reply
        trace.conversation = self._planner.id_with(trace.reply.parts)
        learn_from_usage(self.context)
        draft = trace.route.draft
        has_tools = bool(prompt.tools) and trace.route.decision is not Decision.SELECT
        if not has_tools and not (draft and draft.textual):
            return None
        if draft:
            prepare(draft)
        if not trace.reply.parts or prompt.options.held_on_server or trace.fell_back:
            return None
        return Snapshot(
            trace.caller, trace.conversation, label(prompt.model), prompt.conversation, trace.reply.parts, trace.time
        )
