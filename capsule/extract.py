"""Reads the state of a conversation without a model. Every record quotes its source; nothing is made up."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from capsule import actions
from capsule.names import ranked_names
from capsule.passages import Passage, Source
from capsule.records import CapsuleError, Exactness, Kind, Record, State, Status, Voice
from capsule.render import HEADINGS, TITLE
from capsule.statements import closing_questions, is_standing, prose, statements, with_supersessions
from cortex.model.conversation import Opaque

_SUMMARY = re.compile(
    r"\W{0,4}(?:This session is being continued|Summary of the earlier conversation|Context Checkpoint"
    r"|The conversation history before this point|Another language model started to solve)|" + TITLE
)
_TASK = re.compile(
    r"(?:<(pr_description|issue_description|issue|task|user_query)>|^ISSUE:$)(.*?)(?:</\1>|^INSTRUCTIONS:$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_STATED_GOAL = re.compile(r"(?:^#+ Goal|Primary Request and Intent)\W{0,4}\n\s{0,9}(.+)|^SEED: (.+)", re.MULTILINE)
_FAREWELL = re.compile(r"\W*(?:exit|quit|q|bye|thanks|thank you)\W*", re.IGNORECASE)
_ENTRY = re.compile(r"(?:#\d+ )?(?:(user|assistant)(?:, reworded)?: )?(.+?)(?: \(rc_\w+\))?", re.DOTALL)
_INHERITED = (Kind.GOAL, Kind.CONSTRAINT, Kind.PREFERENCE, Kind.CORRECTION, Kind.DECISION, Kind.DEAD_END)
_REMARKS = 4
_SHORTEST_REMARK = 150
_LONGEST_EXCERPT = 4_000
_SHORTEST_REQUEST = 16  # Shorter messages are greetings and assent.


def extract(source: Source, goal: str | None = None) -> State:
    summaries = [passage for passage in source.spoken(Voice.USER, Voice.OTHER) if _SUMMARY.match(passage.text)]
    talk = [passage for passage in source.spoken(Voice.USER, Voice.ASSISTANT) if not _SUMMARY.match(passage.text)]
    if not (talk or summaries):
        raise CapsuleError("the transcript holds no conversation")
    # A summary further on adds to what is known; only one that opens the conversation says what it is for.
    opening = [summary for summary in summaries if not talk or summary.message <= talk[0].message]
    calls, flow = actions.quotable_actions(source), _flow(source)
    inherited = [
        record for summary in opening for record in _inherited(summary) if not goal or record.kind is not Kind.GOAL
    ]
    goals = [record for record in inherited if record.kind is Kind.GOAL]
    if goal := source.mask(goal or "").strip():
        goals = [Record(Kind.GOAL, (), Exactness.EXACT, mandatory=True, summary=goal)]
    records = [
        *goals,
        *(
            Record(Kind.BACKGROUND, (each.quote(each.text, _LONGEST_EXCERPT),), Exactness.SEMANTIC)
            for each in summaries[-1:]
        ),
        *_requests([passage for passage in talk if passage.voice is Voice.USER], has_goal=bool(goals)),
        *with_supersessions([*inherited, *statements(talk)]),
        *actions.answers(source, calls),
        *actions.failures(source, calls),
        *actions.files(source, calls),
        *actions.todos(source, calls),
        *_progress(flow),
        *(_ending(source, flow[-1], calls) if flow else ()),
    ]
    files = sum(isinstance(part, Opaque) for message in source.messages for part in message.parts)
    return State(in_order(records), ranked_names(source), (f"{files} images or other attachments",) if files else ())


def in_order(records: Iterable[Record]) -> tuple[Record, ...]:
    """By place in the conversation. Of a statement made twice, the later one counts."""
    ordered = sorted(records, key=lambda record: record.message)
    latest = {record.id: record for record in ordered}
    return tuple(record for record in ordered if latest[record.id] is record)


def _inherited(summary: Passage) -> Iterator[Record]:
    """What a conversation that was itself opened with a summary or a capsule must hand on."""
    if not summary.text.startswith(TITLE) or "\nSEED: " in summary.text:
        stated = _STATED_GOAL.search(summary.text)
        quote = summary.quote((stated[1] or stated[2]) if stated else summary.text, _LONGEST_EXCERPT)
        yield Record(Kind.GOAL, (quote,), Exactness.SEMANTIC, mandatory=True)
        return
    for kind in _INHERITED:
        section = summary.text.partition(f"\n## {HEADINGS[kind]}\n")[2].partition("\n\n")[0]
        for line in f"\n{section}".split("\n- ")[1:]:
            if (found := _ENTRY.fullmatch(line)) and not found[2].startswith(Status.SUPERSEDED):
                quote = summary.quote(found[2].replace("\n    ", "\n"), _LONGEST_EXCERPT)
                mandatory = kind is Kind.GOAL or (kind is Kind.CONSTRAINT and is_standing(quote.text))
                yield Record(
                    kind, (replace(quote, voice=Voice(found[1] or Voice.USER)),), Exactness.EXACT, mandatory=mandatory
                )


def _requests(said: Sequence[Passage], has_goal: bool) -> Iterator[Record]:
    requests = [passage for passage in said if len(passage.text.encode(errors="replace")) >= _SHORTEST_REQUEST] or said
    for passage in requests:
        task = _TASK.search(passage.text) if passage is requests[0] else None
        quote = passage.quote(task[2] if task and task[2].strip() else passage.text, _LONGEST_EXCERPT)
        is_goal = passage is requests[0] and not has_goal
        kind = Kind.GOAL if is_goal else Kind.REQUEST
        yield Record(kind, (quote,), Exactness.EXACT, mandatory=is_goal or passage is requests[-1])


def _flow(source: Source) -> list[Passage]:
    spoken = source.spoken(Voice.USER, Voice.ASSISTANT, Voice.CALL, Voice.OUTPUT)
    return [each for each in spoken if each.voice is not Voice.USER or not _FAREWELL.fullmatch(each.text[:40])]


def _progress(flow: Sequence[Passage]) -> Iterator[Record]:
    """How the assistant closed each turn, and the last things of substance that it said."""
    replies = [(at, each, prose(each.text)) for at, each in enumerate(flow) if each.voice is Voice.ASSISTANT]
    remarks = 0
    for left, (at, reply, words) in enumerate(reversed([each for each in replies if each[2]])):
        closes_turn = all(following.voice is Voice.USER for following in flow[at + 1 : at + 2])
        is_remark = len(words) >= _SHORTEST_REMARK and remarks < _REMARKS
        remarks += is_remark
        if closes_turn or is_remark or left == 0:
            quote = reply.quote(words.removeprefix("THOUGHT:"), _LONGEST_EXCERPT)
            yield Record(Kind.PROGRESS, (quote,), Exactness.SEMANTIC, mandatory=left == 0)


def _ending(source: Source, last: Passage, calls: Sequence[actions.QuotableAction]) -> Iterator[Record]:
    """What the conversation was waiting for when it stopped. A finished one has no next action."""
    if last.voice is Voice.USER and not _SUMMARY.match(last.text):
        yield Record(Kind.NEXT, (last.quote(last.text, _LONGEST_EXCERPT),), Exactness.EXACT, mandatory=True)
    elif last.voice is Voice.ASSISTANT:
        for question in closing_questions(last.text):
            yield Record(Kind.QUESTION, (last.quote(question, 300),), Exactness.EXACT, mandatory=True)
    elif calls and last in (calls[-1].call, output := calls[-1].output):
        quotes = (
            calls[-1].quote(source),
            *([output.quote("\n".join(calls[-1].action.output.lines), 240)] if output else ()),
        )
        yield Record(Kind.NEXT, quotes, Exactness.REGENERABLE, Status.STARTED, mandatory=True)
