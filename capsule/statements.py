"""Constraints, corrections, decisions and dead ends, found by their wording in what people and models say.

Only a person's own words make a constraint, and only a person can overrule what a person said.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

from capsule.passages import Passage
from capsule.records import Exactness, Kind, Record, Status, Voice
from cortex.selection.cues import FOREIGN_CORRECTION, FOREIGN_RULE, sentences_of

_LONGEST_SENTENCE = 400
_LONGEST_TYPED = 1_200  # Longer messages are mostly pasted: logs, reviews, templates.
_LONGEST_ASSENT = 40
_LOOK_BACK = 200


def _cue(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['’]"), re.IGNORECASE)


_CODE = re.compile(
    r"^[ \t]*```.*?(?:^[ \t]*```|\Z)|<function=.*?(?:</function>|\Z)|^\|[-|: ]+$", re.DOTALL | re.MULTILINE
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\d\.)\s+|(?<=[。！？])|\n")
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)]|THOUGHT:)\s+")
_CLAUSE = r"(?:^|[,;:] |\b(?:please|but|and|also|just|so) )"
_NOT_AN_ORDER = (
    r"(?:mind|been|saw|heard|had|was|thought|knew|an?|good|great|here|there|\w{2,}[^e]ed|\w{3,}ing|\w+[^\Wsu]s)\b"
)
_GUESSED = r"(?:have|feel|love|say|admit|still|be (?:an?|so|such|quite|really|very|some\w*|why|\w+ing))\b"
_STANDING = _cue(
    rf"{_CLAUSE}(?:never|always) (?!{_NOT_AN_ORDER})"
    rf"|(?<!there )(?<!that )(?<!^)\bmust(?:n't| (?!{_GUESSED}))(?!.{{0,200}}!$)"
    r"|\b(?:from now on|going forward|under no circumstances|at all times|should (?:never|always)|must not)\b"
    r"|^(?:constraint|invariant|requirement|stop condition|rule):"
)
_RULE = _cue(
    rf"{_CLAUSE}(?:do not|don'?t|avoid|only use|use only|keep|no need to|remember)\b|\b(?:make sure|be sure to"
    r"|should not|shouldn'?t|(?:i|we) (?:do not|don'?t) (?:want|need)|(?:has|have|needs?) to (?:be|stay|remain)"
    r"|without (?:chang|break|touch|add)ing|no more than|at most|not allowed|(?:budget|deadline) is)\b"
)
_PREFERENCE = _cue(
    r"\b(?:i(?:'d| would)? (?:prefer|rather)|ask (?:me )?(?:first|before)|check with me|be (?:brief|concise)|call me"
    r"|(?:answers?|repl(?:y|ies)) (?:short|brief|in [a-z]+ish)|step by step|no emojis?)\b"
)
_CORRECTION = _cue(
    r"^(?:(?:oh |ah |hmm,? )?no+[,.!]|(?:nope|wait|actually|wrong|correction|scratch that|supersedes)\b)"
    r"|\b(?:that's (?:wrong|not|incorrect)|i meant|i said|not what i|changed my mind|change of plan|on second thought"
    r"|revert|undo)\b|\b(?:use|let's|please|can (?:you|we)|should|want|make it|try)\b.{0,120}\binstead\b"
    r"|^sorry,.{1,200}, not |\d[^,]{0,30}, not [$€£]?\d"
)
_CHOICE = (
    r"\b(?:decided (?:to|on|against)|(?:go|going|went) with|settled? on|(?:i|we) (?:chose|opted|switched|picked)"
    r"|(?:we'll|we will) (?:use|keep|switch|stick|move|drop)|switch(?:ing)? (?:to|from))\b"
    r"|^\W{0,4}decision\W{0,3}:"
)
_USER_CHOICE = _cue(rf"{_CHOICE}|{_CLAUSE}use\b|\blet's (?:use|keep|switch|stick|move|drop)\b")
_OWN_CHOICE = _cue(
    rf"{_CHOICE}|\b(?:the (?:\w+ )?(?:fix|solution|approach|plan) (?:is|will be) to|i recommend)\b"
    r"|\b(?:i'll|i will|let me|now) (?:use|uses|keep|store|stores)\b.{0,200}\b(?:instead|rather than|because)\b"
)
_DEAD_END = _cue(
    r"\b(?:(?:did|does|wo|would)(?: not|n't) (?:work|help)|(?:will not|can't|cannot) work|dead end|ruled? out"
    r"|(?:i|we) (?:reverted|abandoned|tried)|(?:let me|i'll) revert|not (?:viable|feasible))\b|^failed approach:"
)
_FINDING = _cue(
    r"\b(?:root cause(?: is| was|\W{0,2}:)|the (?:real |actual |main |core )?(?:issue|problem|bug|cause|reason) "
    r"(?:is|was)|turns out|is caused by|(?:fails?|failed|failing|happens) because)\b"
)
_PROPOSAL = _cue(r"\b(?:can|could) (?:you|we)\b.{0,200}\b(?:instead|revert|undo|make sure)\b")
# A harness's rules for talking to it would mislead a model in another tool.
_PROTOCOL = _cue(r"\b(?:responses?|blocks?|commands?|thought|interactive|indentation)\b")
_ASSENT = _cue(r"(?:y(?:es|eah|ep|up)?|ok(?:ay)?|sure|no(?:pe)?|do it|go ahead|sounds good|option \w|\d)\b")
_REPLACED = _cue(
    r"\b(?:instead of|rather than|(?:switch|mov|migrat|chang)\w{0,3} (?:away )?from|no longer(?: use| need)?|scrap"
    r"|forget(?: about)?|drop|(?:don'?t|do not|never|stop) us(?:e|ing)|supersedes:|replace|(?<=, )not) "
    r"([^,;]{1,80}?)(?= (?:to|with|because|since|for|and|as|in|so)\b|[,;]|[.!]?$)"
)
_REASON = _cue(r"\b(?:because|since|so that) ")
_TERM = re.compile(r"\w+(?:[.-]\w+)*")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an the it its this that these those to of for in on at as is are be we i you s ll t let will use using go "
        "going with and or but so no not actually instead please wait just should decided decision switch our my "
        "me want do don dont make change mean meant yes yeah ok okay like would shall can too wrong sorry",
    )
)
_REVISABLE = (Kind.DECISION, Kind.CONSTRAINT, Kind.CORRECTION, Kind.PREFERENCE)


def prose(text: str) -> str:
    return _CODE.sub("\n", text).strip()


def sentences(text: str) -> list[str]:
    found = (_BULLET.sub("", piece.strip()) for piece in _SENTENCE_END.split(prose(text)))
    return [sentence for sentence in found if sentence and not sentence.startswith(("|", ">", "#"))]


def split_reason(text: str) -> tuple[str, str]:
    found = _REASON.search(text, 1)
    return (text[: found.start()].rstrip(" ,"), text[found.end() :]) if found else (text, "")


def statements(passages: Sequence[Passage]) -> list[Record]:
    records = [record for passage in passages for record in _statements_in(passage)]
    for offer, answer in pairwise(passages):
        if (
            answer.voice is Voice.USER is not offer.voice
            and len(answer.text) <= _LONGEST_ASSENT
            and _ASSENT.match(answer.text)
        ):
            asked = closing_questions(offer.text)
            # "Shall I do that?" and "this or that?" settle nothing that a reader could use.
            if len(asked) == 1 and len(_terms(asked[0])) >= 3 and " or " not in asked[0]:
                quotes = offer.quote(asked[0], _LONGEST_SENTENCE), answer.quote(answer.text, _LONGEST_ASSENT)
                records.append(Record(Kind.DECISION, quotes, Exactness.EXACT))
    return records


def is_standing(rule: str) -> bool:
    return bool(_STANDING.search(rule))


def closing_questions(text: str) -> list[str]:
    return [sentence for sentence in sentences(text)[-4:] if sentence.endswith(("?", "？"))]


def _statements_in(passage: Passage) -> Iterator[Record]:
    said = sentences(passage.text)
    is_user, is_typed = passage.voice is Voice.USER, len(prose(passage.text)) <= _LONGEST_TYPED
    for preceding, sentence, following in zip(["", *said], said, [*said[1:], ""], strict=False):
        if sentence.endswith(("?", "？")) and not (is_user and _PROPOSAL.search(sentence)):
            continue
        if not (kind := _user_kind(sentence, is_typed) if is_user else _own_kind(sentence)):
            continue
        if sentence.endswith(":") or (len(sentence.split()) < 3 and sentence.isascii()):
            # The substance is in what follows.
            sentence += f"\n{following}"
        elif kind is Kind.DEAD_END and len(sentence) < 80 and not _REASON.search(sentence):
            sentence = f"{preceding}\n{sentence}"
        if _terms(sentence):
            mandatory = kind is Kind.CONSTRAINT and is_typed and is_standing(sentence)
            quote = passage.quote(sentence, len(sentence) if mandatory else _LONGEST_SENTENCE)
            yield Record(kind, (quote,), Exactness.EXACT if is_user else Exactness.SEMANTIC, mandatory=mandatory)


def _user_kind(sentence: str, is_typed: bool) -> Kind | None:
    if not is_typed:
        is_rule = (_STANDING.search(sentence) or _RULE.match(sentence)) and not _PROTOCOL.search(sentence)
        return Kind.CONSTRAINT if is_rule else None
    cues = (
        (_STANDING, Kind.CONSTRAINT),
        (_PREFERENCE, Kind.PREFERENCE),
        (_CORRECTION, Kind.CORRECTION),
        (_RULE, Kind.CONSTRAINT),
        (_DEAD_END, Kind.DEAD_END),
        (_USER_CHOICE, Kind.DECISION),
    )
    foreign = ((FOREIGN_CORRECTION, Kind.CORRECTION), (FOREIGN_RULE, Kind.CONSTRAINT))
    kinds = chain(
        (kind for cue, kind in cues if cue.search(sentence)),
        (kind for wording, kind in foreign if wording.found_in(sentences_of(sentence))),
    )
    return next(kinds, None)


def _own_kind(sentence: str) -> Kind | None:
    cues = ((_DEAD_END, Kind.DEAD_END), (_OWN_CHOICE, Kind.DECISION), (_FINDING, Kind.FINDING))
    return next((kind for cue, kind in cues if cue.search(sentence)), None)


def _terms(text: str) -> set[str]:
    return set(_TERM.findall(text.lower())) - _COMMON


def with_supersessions(records: Sequence[Record]) -> list[Record]:
    """Marks each choice that a later one names as dropped, or restates with another value."""
    settled = list(records)
    standing: list[tuple[int, set[str]]] = []
    for at, new in enumerate(records):
        if new.kind not in _REVISABLE or new.quotes[1:]:  # A question may name what its answer turned down.
            continue
        claim = split_reason(new.text)[0]
        dropped = [terms for found in _REPLACED.findall(claim) if (terms := _terms(found))]
        kept = _terms(_REPLACED.sub("", claim))
        mentioned = kept.union(*dropped) if new.kind is Kind.CORRECTION else set[str]().union(*dropped)
        for earlier, terms in [each for each in standing[-_LOOK_BACK:] if not mentioned.isdisjoint(each[1])]:
            old = settled[earlier]
            may_overrule = new.quotes[0].voice is Voice.USER or old.quotes[0].voice is not Voice.USER
            shared = len(kept & terms)
            is_restated = new.kind is Kind.CORRECTION and shared and shared * 2 >= max(len(kept), len(terms))
            # "Never use X" and "drop X" agree, so naming a thing does not lift a rule about it.
            is_named = old.kind is not Kind.CONSTRAINT and any(each <= terms for each in dropped)
            is_changed = is_named or (is_restated and kept - terms and terms - kept and not old.mandatory)
            if may_overrule and is_changed and old.status is Status.ACTIVE and old.message < new.message:
                settled[earlier] = superseded(old, new)
        standing.append((at, kept))
    return settled


def superseded(old: Record, new: Record) -> Record:
    return replace(old, status=Status.SUPERSEDED, superseded_by=new.id, exactness=Exactness.DISPOSABLE, mandatory=False)
