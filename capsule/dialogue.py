"""Records of what the two sides said: the current task, the requests, the answers, and where it all stopped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from capsule import wording
from capsule.passages import Passage, Source
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from capsule.rounds import Reply, Step
from capsule.statements import quote_as_context, users_kind
from capsule.wording import closing_questions, plain, sentences, terms

_TASK = re.compile(
    r"(?:<(pr_description|issue_description|issue|task|user_query)>|^ISSUE:$)(.*?)(?:</\1>|^INSTRUCTIONS:$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_FAREWELL = re.compile(r"\W*(?:exit|quit|q|bye|thanks|thank you)\W*", re.IGNORECASE)
# Words of requests that only move the work along.
_STEERING = terms(
    "now then also all them both again first next continue proceed ahead try do done fix thanks thank good great "
    "fine looks sounds can could commit commits push pr merge branch main create open draft changes run tests "
    "implement plan option what why how about there here still up out if when some one more"
)
_FEWEST_TASK_TERMS = 3
_FEWEST_UNSPACED_CHARS = 12
_SHORTEST_FIRST_REQUEST = 16  # Shorter openings are greetings.
_LONG_REQUEST = 400
_FOLLOW_UPS = 3
_QUESTION_CHARS = 300
_LAST_OUTPUT_CHARS = 240


def is_farewell(passage: Passage) -> bool:
    return passage.voice is Voice.USER and bool(_FAREWELL.fullmatch(passage.text[:40]))


def _quote_request(passage: Passage) -> Quote:
    task = _TASK.search(passage.text)
    return passage.quote(task[2] if task and task[2].strip() else passage.text)


def _sets_a_task(request: Passage) -> bool:
    """It has a subject of its own, and does not just answer, correct or constrain what is under way."""
    if len(request.text) > _LONG_REQUEST:
        return True
    said = sentences(request.text)
    if not said or wording.ASSENT.match(plain(said[0])) or users_kind(said[0]) is Kind.CORRECTION:
        return False
    asked = plain(" ".join(sentence for sentence in said if not users_kind(sentence)))
    is_unspaced_script = not asked.isascii() and " " not in asked and len(asked) >= _FEWEST_UNSPACED_CHARS
    return is_unspaced_script or len(terms(asked) - _STEERING) >= _FEWEST_TASK_TERMS


def task(talk: Sequence[Passage], earlier: Sequence[Record], given_goal: str) -> Iterator[Record]:
    """The current task with the user's latest follow-ups, and the first request if that is another.

    `earlier` is the goal and first request of a summary that opened the conversation.
    """
    requests = [passage for passage in talk if passage.voice is Voice.USER]
    earlier_goals = [record for record in earlier if record.kind is Kind.GOAL]
    first = _first_request(requests, earlier)
    latest = next((request for request in reversed(requests) if _sets_a_task(request)), None)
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


def _first_request(requests: Sequence[Passage], earlier: Sequence[Record]) -> Record | None:
    if earlier:
        return replace(earlier[-1], kind=Kind.FIRST_REQUEST)
    worded = [request for request in requests if len(request.text.encode(errors="replace")) >= _SHORTEST_FIRST_REQUEST]
    first = next(iter(worded or requests), None)
    return Record(Kind.FIRST_REQUEST, (_quote_request(first),), Exactness.EXACT, mandatory=True) if first else None


def _follow_ups(talk: Sequence[Passage], goal: Record) -> list[Record]:
    """A "yes" or a "try 2" comes with the words that it answers."""
    records = []
    for at, passage in enumerate(talk):
        if passage.voice is not Voice.USER or passage.message <= goal.message or passage.pointer == _source_of(goal):
            continue
        quotes = [passage.quote(passage.text)]
        before = talk[at - 1]
        if at and before.voice is Voice.ASSISTANT and closing_questions(before.text):
            quotes.append(before.quote("\n".join(closing_questions(before.text)), _QUESTION_CHARS))
        elif at and before.voice is Voice.ASSISTANT and wording.ASSENT.match(plain(passage.text)):
            quotes.append(quote_as_context(before))
        records.append(Record(Kind.GOAL, tuple(quotes), Exactness.EXACT, mandatory=True))
    return records[-_FOLLOW_UPS:]


def _source_of(record: Record) -> str:
    return record.quotes[0].pointer


def requests(talk: Sequence[Passage]) -> Iterator[Record]:
    said = [passage for passage in talk if passage.voice is Voice.USER]
    for passage in said:
        yield Record(Kind.REQUEST, (_quote_request(passage),), Exactness.EXACT, mandatory=passage is said[-1])


def assistants_words(replies: Sequence[Reply]) -> Iterator[Record]:
    """Each answer, and what it found on the way. Its last words are kept even if they only announce a call."""
    spoken = [reply for reply in replies if reply.material.said]
    for reply in spoken:
        material, is_last = reply.material, reply is spoken[-1]
        words = material.said if material.answer or is_last else "\n".join(material.findings)
        if words:
            kind = Kind.PROGRESS if material.answer or is_last else Kind.REMARK
            yield Record(kind, (reply.passage.quote(words),), Exactness.SEMANTIC, mandatory=is_last)


def ending(source: Source, last: Passage, steps: Sequence[Step]) -> Iterator[Record]:
    """What the conversation was waiting for when it stopped. A finished one has no next action."""
    if last.voice is Voice.USER:
        yield Record(Kind.NEXT, (_quote_request(last),), Exactness.EXACT, mandatory=True)
    elif last.voice is Voice.ASSISTANT:
        for question in closing_questions(last.text):
            yield Record(Kind.QUESTION, (last.quote(question, _QUESTION_CHARS),), Exactness.EXACT, mandatory=True)
    elif steps:
        step = steps[-1]
        quotes = [step.quote_call(source)]
        if step.output:
            printed = source.mask("\n".join(step.action.output.lines))
            quotes.append(step.output.quote(printed, _LAST_OUTPUT_CHARS))
        yield Record(Kind.NEXT, tuple(quotes), Exactness.REGENERABLE, Status.STARTED, mandatory=True)
