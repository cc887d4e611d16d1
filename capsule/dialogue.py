"""Records of what the two sides said: the current task, the requests, the answers, and where it all stopped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from capsule import wording
from capsule.logs import is_log_line
from capsule.passages import Passage, Source
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from capsule.rounds import Reply, Step, Work
from capsule.statements import chosen_options, quote_as_context, users_kind
from capsule.wording import closing_questions, is_question, plain, sentences, terms
from cortex.agents.calls import CallKind
from cortex.agents.tags import GAP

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
_TEMPLATE_CHARS = 200
_LONG_REMARK = 600
_FINISHED = (
    "None is under way: the assistant ended its turn with #{}, and asked nothing. "
    "Unless that answer or a to-do leaves work open, wait for the user."
)


def is_farewell(passage: Passage) -> bool:
    return passage.voice is Voice.USER and bool(_FAREWELL.fullmatch(passage.text[:40]))


def _quote_request(passage: Passage) -> Quote:
    task = _TASK.search(passage.text)
    return passage.quote(task[2] if task and task[2].strip() else passage.text)


def _has_own_subject(request: Passage) -> bool:
    """It does not just answer, correct, constrain or move along what is under way."""
    if wording.is_template(request.text):
        return False
    if sum([len(line) for line in request.text.split("\n") if not is_log_line(line)]) > _LONG_REQUEST:
        return True
    said = sentences(request.text)
    if not said or users_kind(said[0]) is Kind.CORRECTION:
        return False
    if wording.ASSENT.match(plain(said[0])) or wording.ADDS.match(plain(said[0])):
        return False
    if wording.QUEUES.search(plain(said[0])):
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
        # A request adds to the one before it while that has had no answer.
        adds = bool(said) and _has_own_subject(said[-1]) and not _follows_an_answer(request, talk, steps)
        return said[-1] if adds else request
    return None


def _follows_an_answer(request: Passage, talk: Sequence[Passage], steps: Sequence[Step]) -> bool:
    before = [passage for passage in talk if passage.message < request.message]
    if not before or before[-1].voice is not Voice.ASSISTANT:
        return False
    # By the output where there is one, as a wait for a command counts as that command's call.
    return not any(before[-1].message <= (step.output or step.call).message < request.message for step in steps)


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


def _is_answer(reply: Reply) -> bool:
    """Words on the way to a call are no answer."""
    return bool(reply.material.answer) and not reply.material.answer.rstrip().endswith(":")


def with_answered(task: Sequence[Record], replies: Sequence[Reply]) -> Iterator[Record]:
    """Marks each request of the goal that an answer followed."""
    last_answer = max((reply.passage.message for reply in replies if _is_answer(reply)), default=0)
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
            quote = passage.quote(passage.text, _TEMPLATE_CHARS if wording.is_template(passage.text) else None)
            records.append(Record(Kind.GOAL, (quote, *answered), Exactness.EXACT, mandatory=True))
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
        if passage is said[0] or not wording.is_template(passage.text):
            quote = _quote_request(passage)
        else:
            quote = passage.quote(passage.text, _TEMPLATE_CHARS)
        yield Record(Kind.REQUEST, (quote,), Exactness.EXACT, mandatory=passage is said[-1])


def assistants_words(replies: Sequence[Reply]) -> Iterator[Record]:
    """Each answer, and what it found on the way. Its last words are kept even if they only announce a call."""
    spoken = [reply for reply in replies if reply.material.said]
    for reply in spoken:
        material, is_last = reply.material, reply is spoken[-1]
        # A short answer that no person replied to mostly acknowledges a client's notice.
        is_answer = bool(material.answer) and (len(material.answer) > _SHORT_ANSWER or bool(material.user_words))
        remark = material.answer or "\n".join(material.findings)
        if is_answer or is_last or len(remark) > _LONG_REMARK:
            yield Record(Kind.PROGRESS, (reply.passage.quote(material.said),), Exactness.SEMANTIC, mandatory=is_last)
        elif len(remark.encode(errors="replace")) >= _SHORTEST_REMARK:
            yield Record(Kind.REMARK, (reply.passage.quote(remark),), Exactness.SEMANTIC)


def ending(source: Source, last: Passage, talk: Sequence[Passage], work: Work) -> Iterator[Record]:
    """What the conversation was waiting for when it stopped, or else that it was waiting for nothing."""
    if last.voice is Voice.USER:
        yield Record(Kind.NEXT, (_quote_request(last),), Exactness.EXACT, mandatory=True)
    elif last.voice is Voice.ASSISTANT:
        questions = closing_questions(last.text)
        for question in questions:
            yield Record(Kind.QUESTION, (last.quote(question, _QUESTION_CHARS),), Exactness.EXACT, mandatory=True)
        if not questions and work.replies and _is_answer(work.replies[-1]):
            yield Record(Kind.NEXT, (), Exactness.SEMANTIC, Status.DONE, summary=_FINISHED.format(last.message))
    elif work.steps:
        step = work.steps[-1]
        quotes = [step.quote_call(source)]
        if step.output:
            # The start of a file says nothing about where the work stands.
            lines = step.action.output.lines
            is_reading = step.action.kind is CallKind.READ and not step.action.failed
            printed = GAP if is_reading else source.mask("\n".join(lines))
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
