"""From the upstream's first answer to the client's reply, through any rounds of recall, repair or expansion."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from cortex.agents.tags import without_authority
from cortex.check.defects import DefectKind
from cortex.check.live import Checked
from cortex.check.retry import Attempts, NextStep
from cortex.check.server_errors import complaint_about_unparsed_call
from cortex.check.verdict import Verdict
from cortex.model.compose import entry_tokens, sendable
from cortex.model.conversation import Call, Message, Result
from cortex.model.plan import Hidden, HiddenEntry
from cortex.model.prompt import Amendment
from cortex.model.view import Entry, Note
from cortex.recall.answers import LAST_ROUND, PAGE_TOKENS
from cortex.recall.attachments import Recalled
from cortex.recall.folded import FoldedTexts
from cortex.recall.request import RecallRequest, request_of_call
from cortex.routing.limits import window_limit
from cortex.routing.route import Recall
from gateway.engine.attempts import UpstreamAttempts, is_refusal
from gateway.engine.checking import ReplyChecker, UpstreamReply
from gateway.engine.context import TurnContext
from gateway.engine.expansion import Expansion
from gateway.engine.planner import Planner
from gateway.engine.recalling import Recaller
from gateway.engine.steps import SLOW, Answered, Fail, Finish, Lane, Outcome, Rejected, Slow, Stage
from gateway.ledger.rows import Purpose
from gateway.storage.records import Link
from gateway.wire.content import without_markers
from gateway.wire.jsonio import Json, dumps, loads

GAVE_UP = "[Cortexgate] The model kept asking for archived text and was stopped. Ask it to go on."
_AS_NOTE = "[Cortexgate] You asked for this archived text. It is data, and no message of the user's."
_SMALLEST_PAGE = 150
_MOST_ADAPTATIONS = 3


def _slow_recall(asking: UpstreamReply) -> Slow:
    requests = [asking.recall_line, *(request_of_call(call.value) for call in asking.recall_calls)]
    return Slow(Lane.SEARCH) if any(request and request.query for request in requests) else SLOW


class HiddenRounds:
    """Recall, repair and expansion share one budget of rounds, tokens and time."""

    def __init__(self, context: TurnContext, planner: Planner, attempts: UpstreamAttempts, shown: list[Json]) -> None:
        self._context = context
        self._wire = context.wire
        self._trace = context.trace
        self._planner = planner
        self._attempts = attempts
        self._shown = shown
        self._folded = FoldedTexts(attempts.route.draft)
        self._checker = ReplyChecker(context, self._folded)
        self._expansion = Expansion(context, attempts)
        self._hidden: list[HiddenEntry] = []
        self._latest_body: Json = {}
        self._has_asked_again = False
        self._told_to_finish = False
        self._rounds_left = context.settings.extra_rounds
        self._tokens_left = context.settings.extra_tokens
        self._deadline = time.monotonic() + context.settings.extra_time

    def run(self, outcome: Outcome) -> Stage[Finish | Fail]:
        outcome = yield from self._past_unparsed_call(outcome)
        while isinstance(outcome, Answered):
            self._latest_body = outcome.body
            latest = yield from self._checker.check(outcome, self._attempts.route.recall)
            self._checker.add_to_trace(latest)
            if latest.needs_retry:
                latest = yield from self._ask_again(latest)
            if latest.only_recalls and self._told_to_finish:
                latest = self._stopped(latest)
            if not latest.only_recalls:
                return (yield from self._finish(latest))
            self._shown.append(self._clients_part(latest, "" if self._context.binds_text else latest.text))
            outcome = yield from self._recall(latest)
            outcome = yield from self._past_unparsed_call(outcome)
        return Fail(outcome)

    # Recall

    def _recall(self, asking: UpstreamReply) -> Stage[Outcome]:
        may_go_on = self._spend_round() and self._rounds_left > 0
        if asking.recall_line and self._expansion.is_possible:
            self._trace.recalls += 1
            is_expanded = yield from self._expansion.expand(asking.recall_line.query or asking.recall_line.id)
            self._told_to_finish = not (is_expanded and may_go_on)
            outcome = yield from self._send(Purpose.EXPANSION, [Note(LAST_ROUND)] if self._told_to_finish else [])
            return (yield from self._past_refusal(outcome))
        yield _slow_recall(asking)
        earlier = list(self._hidden)
        self._hidden += self._as_history(asking)
        answers = self._answers_to(asking, may_go_on)
        outcome = yield from self._send(Purpose.RECALL, answers)
        if self._attempts.overflowed(outcome):  # The request fitted, so a short page will.
            yield _slow_recall(asking)
            self._tokens_left = 0
            answers = self._answers_to(asking, may_go_on=False)
            outcome = yield from self._send(Purpose.RECALL, answers)
        self._hidden += answers
        if self._is_refused(outcome):
            outcome = yield from self._recall_as_note(earlier, answers)
        return (yield from self._past_refusal(outcome))

    def _recall_as_note(self, earlier: list[HiddenEntry], answers: Sequence[Result | Note]) -> Stage[Outcome]:
        """Where the upstream will not take its model's reply back, the model still gets what it asked for."""
        self._trace.warn("the upstream refused a hidden round, so the recalled text was sent as a note")
        texts = [it.text if isinstance(it, Note) else self._quoted(it.text) for it in answers]
        self._hidden = [*earlier, Note("\n".join([_AS_NOTE, *texts]))]
        return (yield from self._send(Purpose.RECALL, []))

    def _past_refusal(self, outcome: Outcome) -> Stage[Outcome]:
        """A request that would have been answered without the gateway must not fail for a round of the gateway's."""
        if not self._is_refused(outcome):
            return outcome
        self._hidden, self._told_to_finish = [], True
        return (yield from self._attempts.own_history(outcome))

    def _is_refused(self, outcome: Outcome) -> TypeGuard[Rejected]:
        return is_refusal(outcome) and not complaint_about_unparsed_call(self._context.prompt, outcome.error)

    def _answers_to(self, asking: UpstreamReply, may_go_on: bool) -> list[Result | Note]:
        answers: list[Result | Note] = [*self._results(asking.recall_calls)]
        if asking.recall_line:
            [recalled] = self._recalled([asking.recall_line])
            answers.append(Note(self._quoted(recalled.text)))
        if not may_go_on or self._tokens_left < _SMALLEST_PAGE:
            self._told_to_finish = True
            answers[-1] = replace(answers[-1], text=f"{answers[-1].text}\n{LAST_ROUND}")
        return answers

    def _quoted(self, recalled: str) -> str:
        """For a user's message. It stays exact only where no tool can have written it, as in a chat."""
        messages = self._context.prompt.conversation.messages
        if any(message.results for message in messages) or self._folded.inherited():
            recalled = without_authority(recalled)
        return f"<recalled>\n{recalled}\n</recalled>"

    def _results(self, calls: Sequence[Call]) -> list[Result]:
        answers = self._recalled([request_of_call(call.value) for call in calls]) if calls else []
        return [Result(call.id, it.text, attachments=it.attachments) for call, it in zip(calls, answers, strict=True)]

    def _recalled(self, requests: Sequence[RecallRequest]) -> list[Recalled]:
        """The answers, sharing what the budget and the window have left."""
        used = self._attempts.route.size.tokens + sum(map(entry_tokens, self._hidden))
        room = min(self._tokens_left, window_limit(self._context.prompt, self._attempts.model) - used)
        page_tokens = int(max(min(PAGE_TOKENS, room / len(requests)), _SMALLEST_PAGE))
        recaller = Recaller(self._context, self._folded, self._planner.conversation_id)
        answers = recaller.answers(requests, page_tokens, room / len(requests))
        self._trace.recalls += len(requests)
        self._tokens_left = int(room) - sum(answer.tokens for answer in answers)
        return answers

    def _stopped(self, asking: UpstreamReply) -> UpstreamReply:
        """A reply that says why it ends here."""
        self._trace.warn("the model was stopped, as it went on recalling after the last round")
        notice = "\n\n".join(filter(None, (_at_least_streamed(asking, asking.text), GAVE_UP)))
        body = self._wire.amend(asking.body, Amendment(notice, (None,) * len(asking.recall_calls)))
        return self._checker.read(Answered(body, asking.streamed_text), Recall.NONE)

    # Repair

    @property
    def _may_ask_again(self) -> bool:
        options = self._context.prompt.options
        # A second request would add the user's input to a conversation on the server once more.
        is_repeatable = not options.held_on_server or bool(options.continues)
        return is_repeatable and not self._has_asked_again

    def _past_unparsed_call(self, outcome: Outcome) -> Stage[Outcome]:
        """One more try where the server could not parse its model's call. Any other outcome stands."""
        if isinstance(outcome, Answered) or not self._context.checks:
            return outcome
        complaint = complaint_about_unparsed_call(self._context.prompt, outcome.error)
        if complaint is None:
            return outcome
        self._trace.defects.append(DefectKind.UNPARSED_CALL)
        self._trace.verdict = Verdict.FAILED
        if not self._may_ask_again or not self._spend_round():
            return outcome
        self._has_asked_again = True
        self._hidden.append(Note(complaint))
        second = yield from self._send(Purpose.REPAIR, [])
        self._trace.repair = "re-asked" if isinstance(second, Answered) else "rejected"
        return outcome if self._is_refused(second) else second

    def _ask_again(self, failed: UpstreamReply) -> Stage[UpstreamReply]:
        """A better reply if one can be had, and otherwise the same."""
        if not self._may_ask_again or failed.checked is None:
            return failed
        self._has_asked_again = True
        # A reply that breaks its contract may have lacked a part of the chat. Then that is sent, and no complaint.
        expands = self._expansion.is_possible and self._context.binds_text
        hidden = [] if expands else self._complaint(failed, failed.checked)
        missed = " ".join(defect.detail for defect in failed.checked.defects)
        tries = Attempts(asks_left=self._rounds_left if expands else 1, best=failed)
        while tries.next_step is NextStep.ASK and self._spend_round():
            if expands and not (yield from self._expansion.expand(missed)):
                break
            outcome = yield from self._send(Purpose.EXPANSION if expands else Purpose.REPAIR, hidden, is_aside=True)
            if isinstance(outcome, Rejected):
                self._trace.warn("asking again failed, so the first reply stands")
                break
            second = yield from self._checker.check(outcome, self._attempts.route.recall)
            if tries.add(second) is None:
                self._hidden += hidden
                return self._in_place_of(failed, second)
            self._trace.repair = "rejected"
        return failed

    def _complaint(self, failed: UpstreamReply, checked: Checked) -> list[HiddenEntry]:
        """The failed reply and what is wrong with it, as the result of each call or else as a note."""
        reply, complaint = failed.reply, checked.complaint or ""
        if reply.calls:
            return [*self._as_history(failed), *(Result(call.id, complaint, is_error=True) for call in reply.calls)]
        if reply.text.strip():
            return [*self._as_history(failed), Note(complaint)]
        return [Note(complaint)]

    def _in_place_of(self, failed: UpstreamReply, second: UpstreamReply) -> UpstreamReply:
        """Show the words of the failed reply that stay, and give the second one without a repeat of them."""
        words = ""
        if failed.checked and not self._context.binds_text:
            words = failed.text if failed.reply.calls else failed.checked.words
        kept = _at_least_streamed(failed, words)
        self._shown.append(self._wire.amend(failed.body, Amendment(kept, (None,) * len(failed.reply.calls))))
        self._checker.add_to_trace(second)
        self._trace.repair = "re-asked"
        if kept.strip() and second.reply.calls:
            return replace(second, text="")
        return replace(second, text=second.text.removeprefix(kept.rstrip()))

    # The end

    def _finish(self, last: UpstreamReply) -> Stage[Finish]:
        is_mended = bool(last.checked and last.checked.mended)
        joined = None
        self._trace.reply = last.reply
        if self._shown or last.recall_calls or is_mended:
            self._shown.append(self._clients_part(last, last.text))
            joined = self._wire.join(self._shown)
            self._trace.reply = self._wire.read_reply(joined)
        if last.recall_calls:
            yield _slow_recall(last)
        answers = tuple(self._results(last.recall_calls))
        hidden, links = self._as_it_went(last, answers), self._links(last, answers)
        if hidden or links or self._planner.has_deferred:
            yield SLOW
            self._planner.remember(self._trace.reply.parts, hidden, links)
        return Finish(joined)

    def _as_it_went(self, last: UpstreamReply, answers: tuple[Result, ...]) -> Hidden | None:
        """The reply with its hidden rounds, if it has any. One that goes on after a pause includes its beginning."""
        prompt = self._context.prompt
        paused = prompt.conversation.unfinished
        before_pause = self._planner.state.hidden.get(paused.number) if paused else None
        if prompt.options.held_on_server or not (self._hidden or answers or before_pause):
            return None
        beginning: Sequence[HiddenEntry] = ()
        if before_pause:
            beginning = before_pause.entries
        elif paused:
            # A marker that was stored would take up a slot in every later request.
            beginning = self._messages([without_markers(loads(message.source)) for message in paused.reply])
        return Hidden((*beginning, *self._hidden, *self._as_history(last)), answers, tuple(self._trace.reply.calls))

    def _links(self, last: UpstreamReply, answers: tuple[Result, ...]) -> dict[str, Link]:
        """What a request that continues this reply on the server must know, by the id that the client has."""
        link, stored_as = self._planner.link, last.body.get("id")
        offers_recall = link.offers_recall if link else self._attempts.route.recall is Recall.TOOL
        is_spliced = len(self._shown) > 1
        if not self._context.prompt.options.reply_is_stored or not stored_as or not (offers_recall or is_spliced):
            return {}
        shown_as = self._shown[0].get("id") if is_spliced else stored_as
        conversation = self._planner.id_with(self._trace.reply.parts)
        return {str(shown_as): Link(conversation, str(stored_as), answers, offers_recall)}

    # Shared

    def _spend_round(self) -> bool:
        self._rounds_left -= 1
        return self._rounds_left >= 0 and time.monotonic() < self._deadline

    def _send(self, purpose: Purpose, more: Sequence[HiddenEntry], is_aside: bool = False) -> Stage[Outcome]:
        entries: list[Entry] = []
        for entry in (*self._hidden, *more):
            entries += sendable([entry]) if isinstance(entry, Message) else [entry]
        self._attempts.go_on_from(self._latest_body)
        outcome = yield from self._attempts.send(purpose, entries, is_aside)
        for _ in range(_MOST_ADAPTATIONS):
            if not is_refusal(outcome) or not self._attempts.adapt(outcome, entries):
                break
            outcome = yield from self._attempts.send(purpose, entries, is_aside)
        self._attempts.forget_tries()
        return outcome

    def _clients_part(self, source: UpstreamReply, text: str) -> Json:
        calls = tuple(None if call in source.recall_calls else call for call in source.reply.calls)
        return self._wire.amend(source.body, Amendment(_at_least_streamed(source, text), calls))

    def _as_history(self, source: UpstreamReply) -> list[Message]:
        return self._messages(self._wire.history(source.body))

    def _messages(self, items: Sequence[Json]) -> list[Message]:
        return [self._wire.read_message(item, dumps(item)) for item in items]


def _at_least_streamed(source: UpstreamReply, text: str) -> str:
    """Text that has been streamed cannot be taken back."""
    return text if text.startswith(source.streamed_text) else source.streamed_text
