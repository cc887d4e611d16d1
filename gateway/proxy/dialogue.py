"""From the upstream's first answer to the client's reply, through any rounds of recall, repair or expansion."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from archive.sql import StorageError
from cortex.check.contract import Contract
from cortex.check.live import Checked, check_reply, improves
from cortex.compose import entry_tokens, sendable
from cortex.conversation import Call, Message, Result, echo_key
from cortex.plan import Hidden
from cortex.prompt import Amendment, Reply
from cortex.recall import LAST_ROUND, PAGE_TOKENS, RECALL_TOOL, Wish, wish_of_call, wish_of_text
from cortex.router import Decision, Recall, own_history, prompt_limit, select, window_limit
from cortex.shelf import Shelf
from cortex.tokens import estimate_tokens
from cortex.view import Entry, Note
from gateway.errors import Refusal
from gateway.ledger.rows import Purpose
from gateway.proxy.delivery import Delivery, StreamDelivery, WholeDelivery
from gateway.proxy.exchange import Exchange
from gateway.proxy.holding import TextWatch
from gateway.proxy.reading import collect, is_stream
from gateway.proxy.recalling import Recaller
from gateway.proxy.visit import Leg
from gateway.storage.records import Link, Record
from gateway.storage.states import LINK_KEY, hidden_key, link_holder
from gateway.wire.jsonio import Json, dumps

GAVE_UP = "[Cortexgate] The model kept asking for archived text and was stopped. Ask it to go on."
_SMALLEST_PAGE = 150
_LARGE_REPLY_CHARS = 20_000

HiddenEntry = Message | Result | Note


class Dialogue:
    def __init__(self, exchange: Exchange, contract: Contract | None) -> None:
        self._exchange, self._visit, self._wire = exchange, exchange.visit, exchange.wire
        self._prompt, self._settings, self._row = exchange.prompt, exchange.visit.settings, exchange.visit.row
        self._contract, self._checks = contract, self._settings.check or contract is not None
        self._shelf = Shelf(exchange.route.draft)
        self._hidden: list[HiddenEntry] = []
        self._wanted: list[str] = []
        self._changed = self._retried = self._told_to_finish = False
        self._rounds_left, self._tokens_left = self._settings.extra_rounds, self._settings.extra_tokens
        self._deadline = time.monotonic() + self._settings.extra_time
        self.reply = Reply(())
        """As the client got it."""

    async def run(self, leg: Leg) -> None:
        self._delivery = delivery = self._delivery_for(leg)
        try:
            body = await delivery.receive(leg)
            while body is not None:
                body, reply, text = await self._checked(body)
                recalls = self._recalls(reply)
                asked = wish_of_text(reply.text) if self._exchange.route.recall is Recall.TEXT else None
                if not asked and (not recalls or len(recalls) < len(reply.calls)):
                    return await self._finish(body, reply, text)
                text = asked[0] if asked else text
                if self._told_to_finish:
                    self._visit.warn("the model was stopped, as it went on recalling after the last round")
                    body = self._wire.amend(body, Amendment(self._unrepeated(text) + GAVE_UP, (None,) * len(recalls)))
                    reply = self._wire.read_reply(body)
                    return await self._finish(body, reply, reply.text, changed=True)
                await delivery.finish_round(self._visible(body, reply, "" if self._holds_text else text))
                body = await delivery.receive(await self._recall_round(body, recalls, asked[1] if asked else None))
        finally:
            await delivery.close()

    @property
    def _holds_text(self) -> bool:
        return self._checks and (self._contract is not None or self._prompt.options.output_schema is not None)

    def _delivery_for(self, leg: Leg) -> Delivery:
        if not is_stream(leg, self._exchange.request.stream):
            return WholeDelivery(self._visit, self._wire)
        self._visit.client.takes_error_event = True

        def watch() -> TextWatch | None:
            calls, lines = self._checks and bool(self._prompt.tools), self._exchange.route.recall is Recall.TEXT
            return TextWatch(calls, lines) if calls or lines else None

        return StreamDelivery(self._visit, self._wire, watch, self._holds_text)

    def _is_recall(self, call: Call) -> bool:
        return call.name == RECALL_TOOL.name and self._exchange.route.recall is Recall.TOOL

    def _recalls(self, reply: Reply) -> list[Call]:
        return [call for call in reply.calls if self._is_recall(call)]

    def _unrepeated(self, text: str) -> str:
        """Text that has been streamed cannot be taken back."""
        sent = self._delivery.sent_text
        return text if text.startswith(sent) else sent

    def _visible(self, body: Json, reply: Reply, text: str) -> Json:
        calls = tuple(None if self._is_recall(call) else call for call in reply.calls)
        return self._wire.amend(body, Amendment(self._unrepeated(text), calls))

    def _as_history(self, body: Json) -> list[Message]:
        return [self._wire.read_message(item, dumps(item)) for item in self._wire.history(body)]

    def _spend_round(self) -> bool:
        self._rounds_left -= 1
        return self._rounds_left >= 0 and time.monotonic() < self._deadline

    async def _send(self, purpose: Purpose, more: Sequence[HiddenEntry] = ()) -> Leg:
        entries: list[Entry] = []
        for entry in (*self._hidden, *more):
            entries += sendable([entry]) if isinstance(entry, Message) else [entry]
        return await self._exchange.send(purpose, entries)

    async def _answer(self, wishes: list[Wish]) -> list[str]:
        exchange = self._exchange
        used = exchange.route.shape.tokens + sum(map(entry_tokens, self._hidden))
        room = min(self._tokens_left, window_limit(self._prompt, exchange.situation) - used)
        page = int(max(min(PAGE_TOKENS, room / len(wishes)), _SMALLEST_PAGE))
        recaller = Recaller(self._visit, self._shelf, self._prompt.conversation.id())
        answers = await self._visit.work(lambda: recaller.answers(wishes, page), heavy=True)
        self._row.recalls += len(wishes)
        self._tokens_left = int(room) - sum(map(estimate_tokens, answers))
        return answers

    async def _results(self, recalls: list[Call]) -> list[Result]:
        texts = await self._answer([wish_of_call(call.value) for call in recalls]) if recalls else []
        return [Result(call.id, text) for call, text in zip(recalls, texts, strict=True)]

    async def _recall_round(self, body: Json, recalls: list[Call], asked: Wish | None) -> Leg:
        may_go_on = self._spend_round() and self._rounds_left > 0
        if asked and self._exchange.route.decision is Decision.SELECT:
            self._row.recalls += 1
            self._told_to_finish = not await self._expand(asked.query or asked.id) or not may_go_on
            return await self._send(Purpose.EXPANSION, [Note(LAST_ROUND)] * self._told_to_finish)
        self._hidden += self._as_history(body)
        answers: list[Result | Note] = [*await self._results(recalls)]
        if asked:
            answers.append(Note(f"<recalled>\n{(await self._answer([asked]))[0]}\n</recalled>"))
        if not may_go_on or self._tokens_left < _SMALLEST_PAGE:
            self._told_to_finish = True
            answers[-1] = replace(answers[-1], text=f"{answers[-1].text}\n{LAST_ROUND}")
        self._hidden += answers
        return await self._send(Purpose.RECALL)

    async def _expand(self, words: str) -> bool:
        """Select again with more of what was missed, or at last send everything. False if neither is left to try."""
        exchange, prompt = self._exchange, self._prompt
        if exchange.route.decision is not Decision.SELECT:
            return False
        if len(self._wanted) < self._settings.expansions:
            self._wanted.append(words)
            limit = prompt_limit(prompt, exchange.situation, self._settings)
            wider = await self._visit.work(lambda: select(prompt, limit, self._wanted), heavy=True)
            if wider.decision is Decision.SELECT and wider.entries != exchange.route.entries:
                exchange.follow(replace(wider, reasons=("the selection was expanded",)))
                return True
        if prompt.tokens > window_limit(prompt, exchange.situation):
            return False
        exchange.follow(own_history(prompt, Decision.FALLBACK, "a selection was not enough, so everything was sent"))
        return True

    def _inspect(self, body: Json) -> tuple[Json, Reply, Checked | None]:
        """Check the client's part of a reply, and mend it where that is certain."""
        reply = self._wire.read_reply(body)
        recalls = self._recalls(reply)
        in_text = self._exchange.route.recall is Recall.TEXT and wish_of_text(reply.text)
        if not self._checks or in_text or (recalls and len(recalls) == len(reply.calls)):
            return body, reply, None
        offered = (RECALL_TOOL,) * (self._exchange.route.recall is Recall.TOOL)
        prompt = replace(self._prompt, tools=self._prompt.tools + offered) if offered else self._prompt
        own = replace(reply, parts=tuple(part for part in reply.parts if part not in recalls)) if recalls else reply
        try:
            checked = check_reply(prompt, own, self._contract, self._shelf)
            if checked.mended:
                mended = iter(checked.mended.calls)
                calls = [call if self._is_recall(call) else next(mended) for call in reply.calls]
                body = self._wire.amend(body, Amendment(checked.mended.text, (*calls, *mended)))
                reply = self._wire.read_reply(body)
        except Exception as error:
            self._visit.warn("the reply could not be checked", error)
            return body, reply, None
        return body, reply, checked

    async def _checked(self, original: Json) -> tuple[Json, Reply, str]:
        """The best reply to be had, and the text of it that the client should get."""
        is_large = len(dumps(original)) > _LARGE_REPLY_CHARS
        body, reply, checked = await self._visit.work(lambda: self._inspect(original), is_large)
        if checked is None:
            return body, reply, reply.text
        self._record(checked, "mended" if checked.mended else "")
        self._changed |= checked.mended is not None
        if not checked.complaint or self._retried:
            return body, reply, reply.text
        self._retried = True
        async for retry, hidden in self._retries(body, reply, checked):
            retry, second_reply, second = await self._visit.work(lambda r=retry: self._inspect(r), heavy=True)  # type: ignore[misc]
            if improves(reply, checked, second_reply, second) if second else self._recalls(second_reply):
                kept = self._unrepeated(reply.text if reply.calls and not self._holds_text else "")
                await self._delivery.finish_round(self._wire.amend(body, Amendment(kept, (None,) * len(reply.calls))))
                self._hidden += hidden
                self._record(replace(second or checked, defects=()), "re-asked")
                fresh = "" if kept.strip() and second_reply.calls else second_reply.text.removeprefix(kept.rstrip())
                return retry, second_reply, fresh
            self._row.detail.repair = "rejected"
        return body, reply, reply.text

    async def _retries(
        self, body: Json, reply: Reply, checked: Checked
    ) -> AsyncIterator[tuple[Json, list[HiddenEntry]]]:
        """Other replies to the same request, each with the hidden entries that led to it."""
        complaint, purpose = checked.complaint or "", Purpose.REPAIR
        hidden: list[HiddenEntry] = [*self._as_history(body)] if reply.calls or reply.text.strip() else []
        hidden += [Result(call.id, complaint, is_error=True) for call in reply.calls] or [Note(complaint)]
        if expands := self._exchange.route.decision is Decision.SELECT and self._holds_text:
            hidden, purpose = [], Purpose.EXPANSION
        while self._spend_round():
            if expands and not await self._expand(" ".join(defect.detail for defect in checked.defects)):
                return
            try:
                leg = await self._send(purpose, hidden)
                if leg.response.status_code != 200:
                    return
                yield await collect(leg, self._wire, self._exchange.request.stream), hidden
            except Refusal:
                self._visit.warn("asking again failed, so the first reply stands")
                return
            if not expands:
                return

    def _record(self, checked: Checked, repair: str) -> None:
        row = self._row
        row.verdict = checked.verdict
        row.detail.defects += [defect.kind for defect in checked.defects]
        row.detail.repair = repair or row.detail.repair
        row.defects, row.repairs = len(row.detail.defects), int(row.detail.repair in ("mended", "re-asked"))

    async def _finish(self, body: Json, reply: Reply, text: str, changed: bool = False) -> None:
        delivery, recalls = self._delivery, self._recalls(reply)
        changed = changed or self._changed or bool(delivery.rounds or recalls)
        visible = self._visible(body, reply, text) if changed else body
        self.reply = self._wire.read_reply(self._wire.join([*delivery.rounds, visible])) if changed else reply
        await self._remember(body, tuple(await self._results(recalls)))
        if not self._visit.client.status:
            self._visit.client.own_headers.append((b"x-gateway-verdict", self._row.verdict.encode()))
        if changed:
            await delivery.finish_round(visible)
        await (delivery.end() if changed else delivery.release())

    async def _remember(self, body: Json, answers: tuple[Result, ...]) -> None:
        """What the next request will need is committed before the client has the reply."""
        exchange, conversation, options = self._exchange, self._prompt.conversation, self._prompt.options
        link = exchange.planner.link
        name = self._row.conversation = link.conversation if link else conversation.id(self.reply.parts)
        records: dict[bytes, Record] = {}
        if (self._hidden or answers) and not options.held_on_server:
            hidden = Hidden((*self._hidden, *self._as_history(body)), answers, tuple(self.reply.calls))
            records[hidden_key(self._wire, echo_key(conversation.anchor, self.reply.parts))] = hidden
        saves = {name: exchange.planner.with_deferred(records)}
        offers_recall, rounds = (
            link.offers_recall if link else exchange.route.recall is Recall.TOOL,
            self._delivery.rounds,
        )
        if options.reply_is_stored and (offers_recall or rounds) and body.get("id"):
            shown_id = str((rounds[0] if rounds else body).get("id"))
            saves[link_holder(shown_id)] = {LINK_KEY: Link(name, str(body["id"]), answers, offers_recall)}

        def save() -> None:
            for holder in filter(saves.get, saves):
                self._visit.services.states.save(self._row.caller, holder, self._wire, saves[holder])

        try:
            await self._visit.work(save, heavy=any(saves.values()))
        except StorageError as error:
            self._visit.warn(f"this reply's hidden rounds will be missing from the next request: {error}")
