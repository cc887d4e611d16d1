"""Records of what the two sides said: the current task, the requests, the answers, and where it all stopped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from capsule import wording
from capsule.passages import Passage, Source
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from capsule.rounds import Reply, Step, Work
from capsule.statements import chosen_options, quote_as_context, users_kind
from capsule.wording import closing_questions, is_question, plain, sentences, terms
from cortex.agents.calls import CallKind

_TASK = re.compile(
    r"(?:<(pr_description|issue_description|issue|task|user_query)>|^ISSUE:$)(.*?)(?:</\1>|^INSTRUCTIONS:$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_FAREWELL = re.compile(r"\W*(?:exit|quit|q|bye|thanks|thank you)\W*", re.IGNORECASE)
# Words of requests that only move the work along.
_STEERING = terms(
    "now then also all them both again first next continue proceed ahead try do done fix thanks thank good great "
    "fine looks sounds can could commit commits push pr merge branch main create open draft changes run tests "
    "implement plan option what why how about there here still up out if when some one more everything current "
    "message got have look review comment comments much work"
)
_FEWEST_TASK_TERMS = 3
_FEWEST_UNSPACED_CHARS = 12
_SHORTEST_FIRST_REQUEST = 16  # Shorter openings are greetings.
_LONG_REQUEST = 400
_FOLLOW_UPS = 3
_SHORTEST_REMARK = 10
_SHORT_ANSWER = 200
_QUESTION_CHARS = 300
_LAST_OUTPUT_CHARS = 240
_PURPOSE_CHARS = 240


def is_farewell(passage: Passage) -> bool:
    return passage.voice is Voice.USER and bool(_FAREWELL.fullmatch(passage.text[:40]))


def _quote_request(passage: Passage) -> Quote:
    task = _TASK.search(passage.text)
    return passage.quote(task[2] if task and task[2].strip() else passage.text)


def _has_own_subject(request: Passage) -> bool:
    """It does not just answer, correct, constrain or move along what is under way."""
    if len(request.text) > _LONG_REQUEST:
        return True
    said = sentences(request.text)
    if not said or users_kind(said[0]) is Kind.CORRECTION:
        return False
    if wording.ASSENT.match(plain(said[0])) or wording.ADDS.match(plain(said[0])):
        return False
    asked = plain(" ".join(sentence for sentence in said if not _only_directs(sentence)))
    is_unspaced_script = not asked.isascii() and " " not in asked and len(asked) >= _FEWEST_UNSPACED_CHARS
    return is_unspaced_script or len(terms(asked) - _STEERING) >= _FEWEST_TASK_TERMS


def _only_directs(sentence: str) -> bool:
    words = plain(sentence)
    return bool(users_kind(sentence)) or (not is_question(words) and bool(wording.WORKING_ORDER.search(words)))


def _only_asks(request: Passage) -> bool:
    said = [plain(sentence) for sentence in sentences(request.text)]
    has_question = any(is_question(sentence) or wording.ASKS.match(sentence) for sentence in said)
    return has_question and not any(map(wording.ASKS_FOR_WORK.search, said))


def _current_request(talk: Sequence[Passage], steps: Sequence[Step]) -> Passage | None:
    """The latest with a subject of its own. A question counts only if work followed it, or if no work was done."""
    worked_at = [step.call.message for step in steps if step.action.changes or step.action.kind is CallKind.PLAN]
    said = [passage for passage in talk if passage.voice is Voice.USER]
    while said:
        request = said.pop()
        is_side_question = bool(worked_at) and request.message > worked_at[-1] and _only_asks(request)
        if is_side_question or not _has_own_subject(request):
            continue
        if not said or not _has_own_subject(said[-1]) or _follows_an_answer(request, talk, steps):
            return request
        # A request adds to the one before it if that has had neither an answer nor any work yet.
        has_had_work = any(said[-1].message < at < request.message for at in worked_at)
        return request if has_had_work else said[-1]
    return None


def _follows_an_answer(request: Passage, talk: Sequence[Passage], steps: Sequence[Step]) -> bool:
    before = [passage for passage in talk if passage.message < request.message]
    if not before or before[-1].voice is not Voice.ASSISTANT:
        return False
    return not any(before[-1].message <= step.call.message < request.message for step in steps)


def task(
    talk: Sequence[Passage], steps: Sequence[Step], earlier: Sequence[Record], given_goal: str
) -> Iterator[Record]:
    """The current task with the user's latest follow-ups, and the first request if that is another.

    `earlier` is the goal and first request of a summary that opened the conversation.
    """
    requests = [passage for passage in talk if passage.voice is Voice.USER]
    earlier_goals = [record for record in earlier if record.kind is Kind.GOAL]
    first = _first_request(requests, earlier)
    latest = _current_request(talk, steps)
    if given_goal:
        goal = Record(Kind.GOAL, (), Exactness.EXACT, mandatory=True, summary=given_goal)
    elif latest:
        goal = Record(Kind.GOAL, (_quote_request(latest),), Exactness.EXACT, mandatory=True)
    elif earlier_goals:
        goal = earlier_goals[0]
    elif first:
        goal = replace(first, kind=Kind.GOAL)
    else:
        return
    yield goal
    if first and first.quotes != goal.quotes:
        yield first
    if not given_goal:
        yield from _follow_ups(talk, goal)


def with_answered(task: Sequence[Record], flow: Sequence[Passage], steps: Sequence[Step]) -> Iterator[Record]:
    """Marks each request of the goal that an answer followed. Words on the way to a call are no answer."""
    calling = {step.call.message for step in steps}
    last_answer = 0
    for passage, following in zip_longest(flow, flow[1:]):
        ends_turn = passage.voice is Voice.ASSISTANT and (following is None or following.voice is Voice.USER)
        if ends_turn and passage.message not in calling and not passage.text.rstrip().endswith(":"):
            last_answer = passage.message
    for record in task:
        is_answered = record.kind is Kind.GOAL and bool(record.quotes) and record.message < last_answer
        yield replace(record, status=Status.ANSWERED) if is_answered else record


def _first_request(requests: Sequence[Passage], earlier: Sequence[Record]) -> Record | None:
    if earlier:
        return replace(earlier[-1], kind=Kind.FIRST_REQUEST)
    worded = [request for request in requests if len(request.text.encode(errors="replace")) >= _SHORTEST_FIRST_REQUEST]
    first = next(iter(worded or requests), None)
    return Record(Kind.FIRST_REQUEST, (_quote_request(first),), Exactness.EXACT, mandatory=True) if first else None


def _follow_ups(talk: Sequence[Passage], goal: Record) -> list[Record]:
    """A "yes" or a "try 2" comes with the words that it answers."""
    records = []
    offers = []
    for at, passage in enumerate(talk):
        if passage.voice is not Voice.USER:
            continue
        is_reply = at > 0 and talk[at - 1].voice is Voice.ASSISTANT
        if is_reply:
            offers.append(talk[at - 1])
        if passage.message > goal.message and passage.pointer != goal.quotes[0].pointer:
            answered = _what_it_answers(passage, offers) if is_reply else []
            records.append(Record(Kind.GOAL, (passage.quote(passage.text), *answered), Exactness.EXACT, mandatory=True))
    return records[-_FOLLOW_UPS:]


def _what_it_answers(reply: Passage, offers: Sequence[Passage]) -> list[Quote]:
    if options := chosen_options(offers, reply):
        return [options]
    before = offers[-1]
    if asked := closing_questions(before.text):
        return [before.quote("\n".join(asked), _QUESTION_CHARS)]
    return [quote_as_context(before)] if wording.ASSENT.match(plain(reply.text)) else []


def requests(talk: Sequence[Passage]) -> Iterator[Record]:
    said = [passage for passage in talk if passage.voice is Voice.USER]
    for passage in said:
        yield Record(Kind.REQUEST, (_quote_request(passage),), Exactness.EXACT, mandatory=passage is said[-1])


def assistants_words(replies: Sequence[Reply]) -> Iterator[Record]:
    """Each answer, and what it found on the way. Its last words are kept even if they only announce a call."""
    spoken = [reply for reply in replies if reply.material.said]
    for reply in spoken:
        material, is_last = reply.material, reply is spoken[-1]
        # A short answer that no person replied to mostly acknowledges a client's notice.
        is_answer = bool(material.answer) and (len(material.answer) > _SHORT_ANSWER or bool(material.user_words))
        remark = material.answer or "\n".join(material.findings)
        if is_answer or is_last:
            yield Record(Kind.PROGRESS, (reply.passage.quote(material.said),), Exactness.SEMANTIC, mandatory=is_last)
        elif len(remark.encode(errors="replace")) >= _SHORTEST_REMARK:
            yield Record(Kind.REMARK, (reply.passage.quote(remark),), Exactness.SEMANTIC)


def ending(source: Source, last: Passage, talk: Sequence[Passage], work: Work) -> Iterator[Record]:
    """What the conversation was waiting for when it stopped. A finished one has no next action."""
    if last.voice is Voice.USER:
        yield Record(Kind.NEXT, (_quote_request(last),), Exactness.EXACT, mandatory=True)
    elif last.voice is Voice.ASSISTANT:
        for question in closing_questions(last.text):
            yield Record(Kind.QUESTION, (last.quote(question, _QUESTION_CHARS),), Exactness.EXACT, mandatory=True)
    elif work.steps:
        step = work.steps[-1]
        quotes = [step.quote_call(source)]
        if step.output:
            printed = source.mask("\n".join(step.action.output.lines))
            quotes.append(step.output.quote(printed, _LAST_OUTPUT_CHARS))
        quotes += _purpose(talk, work.replies)
        yield Record(Kind.NEXT, tuple(quotes), Exactness.REGENERABLE, Status.STARTED, mandatory=True)


def _purpose(talk: Sequence[Passage], replies: Sequence[Reply]) -> list[Quote]:
    """What the assistant last said about the work under way or, if it has said nothing, the request for that work."""
    request = next((passage for passage in reversed(talk) if passage.voice is Voice.USER), None)
    reply = next((reply for reply in reversed(replies) if reply.material.said), None)
    if reply and (not request or reply.passage.message > request.message):
        return [reply.passage.quote(reply.material.said, _PURPOSE_CHARS)]
    return [request.quote(request.text, _PURPOSE_CHARS)] if request else []
