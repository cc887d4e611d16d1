"""Run CHECK on the client's part of a reply, and mend it where that is certain."""

from collections.abc import Container
from dataclasses import dataclass, replace

from cortex.check.contract import Contract
from cortex.check.live import Checked, check_reply, improves
from cortex.model.conversation import Call
from cortex.model.prompt import Amendment, Reply
from cortex.model.recall_tool import RECALL_TOOL
from cortex.recall.request import RecallRequest, request_of_text
from cortex.routing.router import Recall
from gateway.proxy.exchange import Exchange
from gateway.wire.jsonio import Json

_LARGE_REPLY_CHARS = 20_000


@dataclass(frozen=True, slots=True)
class Round:
    """One upstream reply, after any mending."""

    body: Json
    reply: Reply
    recalls: list[Call]
    asked: tuple[str, RecallRequest] | None
    """The text before a recall line, and what the line asks for."""
    checked: Checked | None = None

    @property
    def only_recalls(self) -> bool:
        return bool(self.asked) or 0 < len(self.recalls) == len(self.reply.calls)

    def improves_on(self, failed: "Round") -> bool:
        if self.checked and failed.checked:
            return improves(failed.reply, failed.checked, self.reply, self.checked)
        return self.only_recalls


class Inspector:
    def __init__(self, exchange: Exchange, contract: Contract | None, live_pointers: Container[str]) -> None:
        self._exchange, self._contract, self._live_pointers = exchange, contract, live_pointers
        self.is_on = exchange.visit.settings.check or contract is not None
        self.binds_text = self.is_on and (contract is not None or exchange.prompt.options.output_schema is not None)

    def read(self, body: Json) -> Round:
        reply, recall = self._exchange.wire.read_reply(body), self._exchange.route.recall
        recalls = [call for call in reply.calls if call.name == RECALL_TOOL.name and recall is Recall.TOOL]
        return Round(
            body, reply, recalls, request_of_text(reply.text) if recall is Recall.TEXT and not reply.calls else None
        )

    async def inspect(self, body: Json) -> Round:
        round_, visit = self.read(body), self._exchange.visit
        if not self.is_on or round_.only_recalls:
            return round_
        size = len(round_.reply.text) + sum([len(call.arguments) for call in round_.reply.calls])
        try:
            return await visit.work(lambda: self._check(round_), size > _LARGE_REPLY_CHARS or self.binds_text)
        except Exception as error:
            visit.warn("the reply could not be checked", error)
            return round_

    def _check(self, round_: Round) -> Round:
        prompt, reply, recalls = self._exchange.prompt, round_.reply, round_.recalls
        if self._exchange.route.recall is Recall.TOOL:
            prompt = replace(prompt, tools=(*prompt.tools, RECALL_TOOL))
        own = replace(reply, parts=tuple(part for part in reply.parts if part not in recalls)) if recalls else reply
        checked = check_reply(prompt, own, self._contract, self._live_pointers)
        if checked.mended:
            mended = iter(checked.mended.calls)
            calls = [call if call in recalls else next(mended) for call in reply.calls]
            round_ = self.read(
                self._exchange.wire.amend(round_.body, Amendment(checked.mended.text, (*calls, *mended)))
            )
        return Round(round_.body, round_.reply, round_.recalls, round_.asked, checked)

    def record(self, round_: Round, repair: str = "") -> None:
        row = self._exchange.visit.row
        row.detail.repair = repair or ("mended" if round_.checked and round_.checked.mended else row.detail.repair)
        if round_.checked:
            row.verdict = round_.checked.verdict
            row.detail.defects += [defect.kind for defect in round_.checked.defects]
        row.defects, row.repairs = len(row.detail.defects), int(row.detail.repair in ("mended", "re-asked"))
