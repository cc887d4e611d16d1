"""From the upstream's first answer to the client's reply, through any rounds of recall, repair or expansion."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from archive.sql import StorageError
from cortex.check.contract import Contract
from cortex.check.live import Checked
from cortex.model.compose import entry_tokens, sendable
from cortex.model.conversation import Call, Message, Result
from cortex.model.identity import origin_of
from cortex.model.plan import Hidden
from cortex.model.prompt import Amendment, Reply
from cortex.model.view import Entry, Note
from cortex.recall.answers import LAST_ROUND, PAGE_TOKENS
from cortex.recall.folded import FoldedTexts
from cortex.recall.request import RecallRequest, request_of_call
from cortex.routing.router import Decision, Recall, window_limit
from cortex.text.tokens import estimate_tokens
from gateway.errors import HttpError
from gateway.ledger.rows import Purpose
from gateway.proxy.delivery import Delivery, StreamDelivery, WholeDelivery
from gateway.proxy.exchange import Exchange
from gateway.proxy.holding import TextWatch
from gateway.proxy.inspecting import Inspector, Round
from gateway.proxy.reading import rewriting
from gateway.proxy.recalling import Recaller
from gateway.proxy.visit import Leg
from gateway.storage.records import Link, Record
from gateway.storage.states import LINK_KEY, hidden_key, link_holder
from gateway.wire.content import without_markers
from gateway.wire.jsonio import Json, dumps, loads

GAVE_UP = "[Cortexgate] The model kept asking for archived text and was stopped. Ask it to go on."
_SMALLEST_PAGE = 150

HiddenEntry = Message | Result | Note


class Dialogue:
    def __init__(self, exchange: Exchange, contract: Contract | None, streamed: bool) -> None:
        self._exchange, self._visit, self._wire, self._prompt = exchange, exchange.visit, exchange.wire, exchange.prompt
        self._shelf = FoldedTexts(exchange.route.draft)
        self._inspector = Inspector(exchange, contract, self._shelf)
        self._delivery = self._stream_delivery() if streamed else WholeDelivery(self._visit, self._wire)
        self._hidden: list[HiddenEntry] = []
        self._retried = self._told_to_finish = False
        settings = self._visit.settings
        self._rounds_left, self._tokens_left = settings.extra_rounds, settings.extra_tokens
        self._deadline = time.monotonic() + settings.extra_time
        self.reply = Reply(())
        """As the client got it."""

    async def run(self, leg: Leg) -> None:
        try:
            while (body := await self._delivery.receive(leg)) is not None:
                round_, text = await self._best(await self._inspector.inspect(body))
                if not round_.only_recalls:
                    return await self._finish(round_, text)
                if self._told_to_finish:
                    return await self._give_up(round_, text)
                await self._delivery.finish_round(self._visible(round_, "" if self._inspector.binds_text else text))
                leg = await self._recall(round_)
        finally:
            await self._delivery.close()

    def _stream_delivery(self) -> Delivery:
        exchange, calls = self._exchange, self._inspector.is_on and bool(self._prompt.tools)

        def watch() -> TextWatch | None:
            lines = exchange.route.recall is Recall.TEXT
            return TextWatch(calls, lines) if calls or lines else None

        return StreamDelivery(self._visit, self._wire, watch, self._inspector.binds_text)

    def _after_sent(self, text: str) -> str:
        """Text that has been streamed cannot be taken back."""
        sent = self._delivery.sent_text
        return text if text.startswith(sent) else sent

    def _visible(self, round_: Round, text: str) -> Json:
        calls = tuple(None if call in round_.recalls else call for call in round_.reply.calls)
        with rewriting(self._wire):
            return self._wire.amend(round_.body, Amendment(self._after_sent(text), calls))

    def _as_history(self, round_: Round) -> list[Message]:
        return [self._wire.read_message(item, dumps(item)) for item in self._wire.history(round_.body)]

    def _unmarked(self, messages: Sequence[Message]) -> list[Message]:
        """A marker that was stored would take up a slot in every later request."""
        items = [without_markers(loads(message.source)) for message in messages]
        return [self._wire.read_message(item, dumps(item)) for item in items]

    def _spend_round(self) -> bool:
        self._rounds_left -= 1
        return self._rounds_left >= 0 and time.monotonic() < self._deadline

    async def _send(self, purpose: Purpose, more: Sequence[HiddenEntry] = ()) -> Leg:
        entries: list[Entry] = []
        for entry in (*self._hidden, *more):
            entries += sendable([entry]) if isinstance(entry, Message) else [entry]
        return await self._exchange.send(purpose, entries)

    async def _answer(self, wishes: list[RecallRequest]) -> list[str]:
        exchange = self._exchange
        used = exchange.route.shape.tokens + sum(map(entry_tokens, self._hidden))
        room = min(self._tokens_left, window_limit(self._prompt, exchange.situation) - used)
        page = int(max(min(PAGE_TOKENS, room / len(wishes)), _SMALLEST_PAGE))
        recaller = Recaller(self._visit, self._shelf, exchange.planner.conversation_id)
        answers = await self._visit.work(lambda: recaller.answers(wishes, page), heavy=True)
        self._visit.row.recalls += len(wishes)
        self._tokens_left = int(room) - sum(map(estimate_tokens, answers))
        return answers

    async def _results(self, recalls: list[Call]) -> list[Result]:
        texts = await self._answer([request_of_call(call.value) for call in recalls]) if recalls else []
        return [Result(call.id, text) for call, text in zip(recalls, texts, strict=True)]

    async def _recall(self, round_: Round) -> Leg:
        may_go_on = self._spend_round() and self._rounds_left > 0
        wish = round_.asked[1] if round_.asked else None
        if wish and self._exchange.route.decision is Decision.SELECT:
            self._visit.row.recalls += 1
            self._told_to_finish = not await self._exchange.expand(wish.query or wish.id) or not may_go_on
            return await self._send(Purpose.EXPANSION, [Note(LAST_ROUND)] * self._told_to_finish)
        self._hidden += self._as_history(round_)
        answers = await self._answers_to(round_, may_go_on)
        leg = await self._send(Purpose.RECALL, answers)
        if await self._exchange.overflowed(leg):  # The request fitted, so a short page will.
            self._tokens_left = 0
            answers = await self._answers_to(round_, may_go_on=False)
            leg = await self._send(Purpose.RECALL, answers)
        self._hidden += answers
        return leg

    async def _answers_to(self, round_: Round, may_go_on: bool) -> list[Result | Note]:
        answers: list[Result | Note] = [*await self._results(round_.recalls)]
        if round_.asked:
            answers.append(Note(f"<recalled>\n{(await self._answer([round_.asked[1]]))[0]}\n</recalled>"))
        if not may_go_on or self._tokens_left < _SMALLEST_PAGE:
            self._told_to_finish = True
            answers[-1] = replace(answers[-1], text=f"{answers[-1].text}\n{LAST_ROUND}")
        return answers

    async def _give_up(self, round_: Round, text: str) -> None:
        self._visit.warn("the model was stopped, as it went on recalling after the last round")
        notice = "\n\n".join(filter(None, (self._after_sent(text), GAVE_UP)))
        body = self._wire.amend(round_.body, Amendment(notice, (None,) * len(round_.recalls)))
        await self._finish(self._inspector.read(body), notice)

    async def _best(self, first: Round) -> tuple[Round, str]:
        """The best reply to be had, and the text of it that the client should get."""
        self._inspector.record(first)
        options = self._prompt.options
        # A second request would add the user's input to a conversation on the server once more.
        repeatable = not options.held_on_server or options.continues
        if not first.checked or not first.checked.complaint or self._retried or not repeatable:
            return first, _spoken(first)
        self._retried, reply = True, first.reply
        async for second, hidden in self._retries(first, first.checked):
            if second.improves_on(first):
                kept = self._after_sent(reply.text if reply.calls and not self._inspector.binds_text else "")
                await self._delivery.finish_round(
                    self._wire.amend(first.body, Amendment(kept, (None,) * len(reply.calls)))
                )
                self._hidden += hidden
                self._inspector.record(second, "re-asked")
                return second, "" if kept.strip() and second.reply.calls else _spoken(second).removeprefix(
                    kept.rstrip()
                )
            self._inspector.record(replace(first, checked=None), "rejected")
        return first, reply.text

    async def _retries(self, failed: Round, checked: Checked) -> AsyncIterator[tuple[Round, list[HiddenEntry]]]:
        """Other replies to the same request, each with the hidden entries that led to it."""
        complaint, reply, purpose = checked.complaint or "", failed.reply, Purpose.REPAIR
        hidden: list[HiddenEntry] = [*self._as_history(failed)] if reply.calls or reply.text.strip() else []
        hidden += [Result(call.id, complaint, is_error=True) for call in reply.calls] or [Note(complaint)]
        if expands := self._exchange.route.decision is Decision.SELECT and self._inspector.binds_text:
            hidden, purpose = [], Purpose.EXPANSION
        while self._spend_round():
            if expands and not await self._exchange.expand(" ".join(defect.detail for defect in checked.defects)):
                return
            try:
                body = await self._delivery.collect(await self._send(purpose, hidden))
            except HttpError:
                self._visit.warn("asking again failed, so the first reply stands")
                return
            yield await self._inspector.inspect(body), hidden
            if not expands:
                return

    async def _finish(self, round_: Round, text: str) -> None:
        delivery, client = self._delivery, self._visit.client
        changed = bool(delivery.rounds or round_.recalls or (round_.checked and round_.checked.mended))
        visible = self._visible(round_, text) if changed else round_.body
        self.reply = self._wire.read_reply(self._wire.join([*delivery.rounds, visible])) if changed else round_.reply
        await self._remember(round_, tuple(await self._results(round_.recalls)))
        if not client.status:
            client.own_headers.append((b"x-gateway-verdict", self._visit.row.verdict.encode()))
        if changed:
            await delivery.finish_round(visible)
        await (delivery.end() if changed else delivery.release())

    async def _remember(self, round_: Round, answers: tuple[Result, ...]) -> None:
        """What the next request will need is committed before the client has the reply."""
        planner, conversation, options = self._exchange.planner, self._prompt.conversation, self._prompt.options
        link, row, earlier = planner.link, self._visit.row, self._delivery.rounds
        row.conversation = link.conversation if link else planner.id_with(self.reply.parts)
        records: dict[bytes, Record] = {}
        paused = conversation.unfinished
        before_pause = planner.state.hidden.get(paused.number) if paused else None
        if (self._hidden or answers or before_pause) and not options.held_on_server:
            origin = origin_of(self._prompt, conversation.next_number)
            begun = before_pause.entries if before_pause else self._unmarked(paused.reply if paused else ())
            entries = (*begun, *self._hidden, *self._as_history(round_))
            hidden = Hidden(entries, answers, tuple(self.reply.calls), origin)
            records[hidden_key(self._wire, conversation.echo_of(self.reply.parts), origin)] = hidden
        saves = {row.conversation: planner.with_deferred(records)}
        offers_recall = link.offers_recall if link else self._exchange.route.recall is Recall.TOOL
        if options.reply_is_stored and (offers_recall or earlier) and (stored_as := round_.body.get("id")):
            shown_as = str(earlier[0].get("id") if earlier else stored_as)
            saves[link_holder(shown_as)] = {LINK_KEY: Link(row.conversation, str(stored_as), answers, offers_recall)}

        def save() -> None:
            for holder in filter(saves.get, saves):
                self._visit.services.states.save(row.caller, holder, self._wire, saves[holder])

        try:
            await self._visit.work(save, heavy=any(saves.values()))
        except StorageError as error:
            self._visit.warn(f"this reply's hidden rounds will be missing from the next request: {error}")


def _spoken(round_: Round) -> str:
    return round_.asked[0] if round_.asked else round_.reply.text
