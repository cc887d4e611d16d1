"""Constraints, corrections, decisions, dead ends and open work, found by their wording in what was said.

Only a person's own words make a constraint, a preference or a correction.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from capsule import wording
from capsule.logs import introduces_log
from capsule.passages import Passage, clip
from capsule.records import Exactness, Kind, Quote, Record, Status, Voice
from capsule.rounds import Work
from capsule.wording import closing_questions, is_question, is_standing, plain, prose, sentences, terms
from cortex.agents.tags import GAP
from cortex.selection.cues import FOREIGN_CORRECTION, FOREIGN_RULE, sentences_of

_SENTENCE_CHARS = 400
_CONTEXT_CHARS = 260
_LONGEST_TYPED = 1_200  # Longer messages are mostly pasted: logs, reviews, templates.
_LONGEST_ASSENT = 40
_SHORT_DEAD_END = 80
_FEWEST_TERMS = 3
_CHECKBOX = re.compile(r"^[ \t]*[-*] \[([ xX])\] (.+)$", re.MULTILINE)
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+\S")
_OPTION = re.compile(r"^[#* -]{0,8}(?:[A-Z][a-z]+ |\()?(?P<label>[1-9A-D])(?:[.):*]| [—(-])(?!\d).*", re.MULTILINE)
_USERS_CUES = (
    (wording.STANDING, Kind.CONSTRAINT),
    (wording.PREFERENCE, Kind.PREFERENCE),
    (wording.CORRECTION, Kind.CORRECTION),
    (wording.RULE, Kind.CONSTRAINT),
    (wording.DEAD_END, Kind.DEAD_END),
    (wording.USER_CHOICE, Kind.DECISION),
)
_FOREIGN_CUES = ((FOREIGN_CORRECTION, Kind.CORRECTION), (FOREIGN_RULE, Kind.CONSTRAINT))
_ASSISTANTS_CUES = (
    (wording.DEAD_END, Kind.DEAD_END),
    (wording.OWN_CHOICE, Kind.DECISION),
    (wording.FINDING, Kind.FINDING),
)


def statements(flow: Sequence[Passage]) -> list[Record]:
    """`flow` is what both sides said, with the assistant's calls."""
    records: list[Record] = []
    last_of_assistant = None
    for passage in flow:
        if passage.voice is not Voice.CALL:
            records += [_with_corrected(record, last_of_assistant) for record in _statements_in(passage)]
        if passage.voice is not Voice.USER:
            last_of_assistant = passage
    offers = []
    for offer, answer in pairwise(flow):
        if offer.voice is Voice.ASSISTANT and answer.voice is Voice.USER:
            offers.append(offer)
            records += _answered_offer(offers, answer)
    return records


def still_in_force(records: Sequence[Record], talk: Sequence[Passage], work: Work) -> list[Record]:
    """Without the rules of a later template, which are for its own answer, and a "not yet" whose time has come."""
    requests = [passage for passage in talk if passage.voice is Voice.USER]
    templates = {request.message for request in requests[1:] if wording.is_template(request.text)}
    last_change = max((step.call.message for step in work.steps if step.action.changes), default=0)
    last_go_ahead = max((request.message for request in requests if request.message < last_change), default=0)

    def is_over(record: Record) -> bool:
        if record.kind is Kind.CONSTRAINT and wording.NOT_YET.search(plain(record.text)):
            return record.message < last_go_ahead
        return record.message in templates and not record.mandatory

    return [record for record in records if not is_over(record)]


def _with_corrected(record: Record, before: Passage | None) -> Record:
    """A correction that does not name what it replaces comes with what the assistant last said or did."""
    if record.kind is not Kind.CORRECTION or not before or wording.REPLACED.search(plain(record.text)):
        return record
    return replace(record, quotes=(*record.quotes, quote_as_context(before)))


def quote_as_context(passage: Passage) -> Quote:
    """Enough of the assistant's words or call to show what a user's reply to it means."""
    return passage.quote(prose(passage.text) or passage.text, _CONTEXT_CHARS)


def chosen_options(offers: Sequence[Passage], answer: Passage) -> Quote | None:
    """The lines of a list that a reply such as "let's try 2" picks.

    `offers` are the assistant's words that the user replied to so far. A question may have come between.
    """
    picked = wording.PICKS.search(plain(answer.text[:_LONGEST_TYPED]))
    if not picked:
        return None
    labels = set(re.findall(r"[1-9A-D]", picked[1]))
    for offer in reversed(offers[-2:]):
        last_by_label = {line["label"]: line for line in _OPTION.finditer(offer.text) if line["label"] in labels}
        if last_by_label:
            lines = sorted(last_by_label.values(), key=lambda line: line.start())
            return offer.quote("\n".join(clip(line[0], _CONTEXT_CHARS) for line in lines))
    return None


def _answered_offer(offers: Sequence[Passage], answer: Passage) -> Iterator[Record]:
    if options := chosen_options(offers, answer):
        yield Record(Kind.DECISION, (options, answer.quote(answer.text, _CONTEXT_CHARS)), Exactness.EXACT)
        return
    offer = offers[-1]
    if len(answer.text) > _LONGEST_ASSENT or not wording.ASSENT.match(plain(answer.text)):
        return
    asked = closing_questions(offer.text)
    # "Shall I do that?" and "this or that?" settle nothing that a reader could use.
    if len(asked) == 1 and len(terms(asked[0])) >= _FEWEST_TERMS and " or " not in asked[0]:
        quotes = offer.quote(asked[0], _SENTENCE_CHARS), answer.quote(answer.text)
        yield Record(Kind.DECISION, quotes, Exactness.EXACT)


def _statements_in(passage: Passage) -> Iterator[Record]:
    said = sentences(passage.text)
    is_user = passage.voice is Voice.USER
    is_typed = len(prose(passage.text)) <= _LONGEST_TYPED
    for at, sentence in enumerate(said):
        kind = users_kind(sentence, is_typed) if is_user else _assistants_kind(sentence)
        if not kind:
            continue
        is_before_log = sentence.endswith(":") and introduces_log(sentence, passage.text)
        words = sentence if is_before_log else _with_substance(said, at, kind)
        if terms(words):
            mandatory = kind is Kind.CONSTRAINT and is_typed and is_standing(words)
            quote = passage.quote(words, None if mandatory else _SENTENCE_CHARS)
            yield Record(kind, (quote,), Exactness.EXACT if is_user else Exactness.SEMANTIC, mandatory=mandatory)


def _with_substance(said: Sequence[str], at: int, kind: Kind) -> str:
    """The sentence, with its neighbour if it says too little alone, or only its rules if it is very long."""
    sentence = plain(said[at])
    is_fragment = len(sentence.split()) < 3 and sentence.isascii()
    is_bare_objection = kind is Kind.CORRECTION and len(terms(sentence)) < 2 and sentence.isascii()
    if sentence.endswith(":") or is_fragment or is_bare_objection:
        return "\n".join(said[at : at + 2])
    if kind is Kind.DEAD_END and len(sentence) < _SHORT_DEAD_END and not wording.REASON.search(sentence):
        return "\n".join(said[max(at - 1, 0) : at + 1])
    if kind is Kind.CONSTRAINT and len(sentence) > _SENTENCE_CHARS:
        # A whole task may be one sentence, of which only some clauses are rules.
        rules = [clause for clause in said[at].split("; ") if users_kind(clause) is Kind.CONSTRAINT]
        return f" {GAP} ".join(rules) or said[at]
    return said[at]


def users_kind(sentence: str, is_typed: bool = True) -> Kind | None:
    words = plain(sentence)
    if is_question(words) and not wording.PROPOSAL.search(words):
        return None
    if not is_typed:
        is_rule = wording.STANDING.search(words) or wording.RULE.match(words)
        return Kind.CONSTRAINT if is_rule and not wording.PROTOCOL.search(words) else None
    if kind := _first_cued(words, _USERS_CUES):
        return kind
    return next((kind for cue, kind in _FOREIGN_CUES if cue.found_in(sentences_of(words))), None)


def _assistants_kind(sentence: str) -> Kind | None:
    words = plain(sentence)
    if is_question(words):
        return None
    return _first_cued(words, _ASSISTANTS_CUES)


def _first_cued(words: str, cues: Sequence[tuple[re.Pattern[str], Kind]]) -> Kind | None:
    for cue, kind in cues:
        searched = wording.WORKING_ORDER.sub("", words) if kind is Kind.DECISION else words
        if cue.search(searched):
            return kind
    return None


def stated_todos(talk: Sequence[Passage]) -> list[Record]:
    """For a conversation without a planning tool: the newest list of open work, and what was named as open since."""
    records: list[Record] = []
    for passage in reversed(talk):
        is_pasted = passage.voice is Voice.USER and len(passage.text) > _LONGEST_TYPED
        if is_pasted:
            continue
        listed = _checkboxes(passage) or _listed_todos(passage)
        records = (listed or _single_todos(passage)) + records
        if listed:
            break
    return records


def _todo(passage: Passage, words: str, status: Status = Status.ACTIVE, mandatory: bool = False) -> Record:
    return Record(Kind.TODO, (passage.quote(words, _CONTEXT_CHARS),), Exactness.EXACT, status, mandatory)


def _checkboxes(passage: Passage) -> list[Record]:
    if passage.voice is not Voice.ASSISTANT:
        return []
    return [
        _todo(passage, words, mandatory=True) if mark == " " else _todo(passage, words, Status.DONE)
        for mark, words in _CHECKBOX.findall(passage.text)
    ]


def _listed_todos(passage: Passage) -> list[Record]:
    lines = [line for line in prose(passage.text).split("\n") if line.strip()]
    for at, line in enumerate(lines):
        is_heading = line.lstrip().startswith("#") or line.rstrip("* \r").endswith(":") or line.endswith("**")
        if is_heading and wording.OPEN_WORK.search(plain(line)):
            items = takewhile(_LIST_ITEM.match, lines[at + 1 :])
            return [_todo(passage, wording.without_bullet(item)) for item in items]
    return []


def _single_todos(passage: Passage) -> list[Record]:
    said = [sentence for sentence in sentences(passage.text) if wording.OPEN_WORK.search(plain(sentence))]
    return [_todo(passage, sentence) for sentence in said if not is_question(sentence) and not sentence.endswith(":")]
