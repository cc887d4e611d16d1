"""Read an upstream reply: set its recalls apart, run CHECK on the client's part, and mend that where it is certain."""

from collections.abc import Container
from dataclasses import dataclass, replace

from cortex.check.live import Checked, check_reply, improves
from cortex.check.promote import holds_markup
from cortex.check.verdict import Verdict
from cortex.model.conversation import Call, Opaque
from cortex.model.prompt import Amendment, Reply
from cortex.model.recall_tool import RECALL_TOOL
from cortex.recall.request import RecallRequest, request_of_text
from cortex.routing.route import Recall
from gateway.engine.context import TurnContext
from gateway.engine.steps import SLOW, Answered, Stage
from gateway.wire.jsonio import Json

_LARGE_REPLY_CHARS = 20_000


@dataclass(frozen=True, slots=True)
class UpstreamReply:
    """One reply of the upstream's, after any mending."""

    body: Json
    reply: Reply
    text: str
    """Its words for the client: without a recall line."""
    streamed_text: str = ""
    recall_calls: tuple[Call, ...] = ()
    recall_line: RecallRequest | None = None
    checked: Checked | None = None

    @property
    def only_recalls(self) -> bool:
        if any(isinstance(part, Opaque) and part.stands_for for part in self.reply.parts):
            return False  # The client must answer that call too.
        return self.recall_line is not None or 0 < len(self.recall_calls) == len(self.reply.calls)

    @property
    def needs_retry(self) -> bool:
        return bool(self.checked and self.checked.complaint)

    def objection(self, best: "UpstreamReply | None") -> str | None:
        if best is None or best.checked is None:
            return None
        # A reply that has not failed gives way only to the very calls that it held.
        held_recalls = any(call.name == RECALL_TOOL.name for call in best.checked.sound_calls)
        if self.only_recalls and (best.checked.verdict is Verdict.FAILED or held_recalls):
            return None
        if self.checked and improves(best.reply, best.checked, self.reply, self.checked):
            return None
        return "it does not mend the earlier reply"


class ReplyChecker:
    def __init__(self, context: TurnContext, live_pointers: Container[str]) -> None:
        self._context = context
        self._live_pointers = live_pointers

    def read(self, answered: Answered, recall: Recall) -> UpstreamReply:
        reply = answered.reply or self._context.wire.read_reply(answered.body)
        recall_calls: tuple[Call, ...] = ()
        text, recall_line = reply.text, None
        if recall is Recall.TOOL:
            recall_calls = tuple(call for call in reply.calls if call.name == RECALL_TOOL.name)
        elif recall is Recall.TEXT and not reply.calls:
            text, recall_line = request_of_text(text) or (text, None)
        return UpstreamReply(answered.body, reply, text, answered.streamed_text, recall_calls, recall_line)

    def check(self, answered: Answered, recall: Recall) -> Stage[UpstreamReply]:
        """A reply that cannot be checked stands as it is."""
        unchecked = self.read(answered, recall)
        if not self._context.checks or unchecked.only_recalls:
            return unchecked
        size = len(unchecked.text) + sum([len(call.arguments) for call in unchecked.reply.calls])
        if size > _LARGE_REPLY_CHARS or self._context.binds_text or holds_markup(unchecked.reply):
            yield SLOW
        try:
            return self._checked(unchecked, recall)
        except Exception as error:
            self._context.trace.own_fault("the reply could not be checked", error)
            return unchecked

    def _checked(self, unchecked: UpstreamReply, recall: Recall) -> UpstreamReply:
        prompt, reply, recalls = self._context.prompt, unchecked.reply, unchecked.recall_calls
        if recall is Recall.TOOL:
            prompt = replace(prompt, tools=(*prompt.tools, RECALL_TOOL))
        clients_part = reply
        if recalls:
            clients_part = replace(reply, parts=tuple(part for part in reply.parts if part not in recalls))
        checked = check_reply(prompt, clients_part, self._context.contract, self._live_pointers)
        if not checked.mended:
            return replace(unchecked, checked=checked)
        mended_calls = iter(checked.mended.calls)
        calls = [call if call in recalls else next(mended_calls) for call in reply.calls]
        body = self._context.wire.amend(unchecked.body, Amendment(checked.mended.text, (*calls, *mended_calls)))
        return replace(self.read(Answered(body, unchecked.streamed_text), recall), checked=checked)

    def add_to_trace(self, taken: UpstreamReply) -> None:
        trace = self._context.trace
        if taken.checked:
            trace.verdict = taken.checked.verdict
            trace.defects += [defect.kind for defect in taken.checked.defects]
            if taken.checked.mended:
                trace.repair = "mended"
