"""Telling conversations apart when their messages are alike.

The hash of a history leaves system text out, so that a date or a nonce in it resets no fold. That is safe for packets,
which hold nothing but that history. What the model said in a hidden round may come from the system text, and a stored
history belongs to one person, so both need more than the hash.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from xxhash import xxh3_128_hexdigest

from archive.pointer import encode
from cortex.model.conversation import Call, Message, Part, Role, Round, text_of
from cortex.model.plan import Hidden, Origin
from cortex.model.prompt import Prompt

FAMILY_CHARS = len("cv_") + 16
_BRANCH_CHARS = 8
# Two strangers do not get the same reply of this length, short of a canned one.
_TELLING_REPLY_CHARS = 400

_ATTRIBUTION = re.compile(r"x-anthropic-billing-header:.*")
_MONTH_OR_DAY = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\b"
_MOMENT = rf"(?P<moment>(?:\d{{1,4}}(?:st|nd|rd|th|[tz])?|{_MONTH_OR_DAY}|[ap]m\b|[ ,:/.+-]){{1,24}})"
_SAYS_TODAY = r"\btoday(?:'s)? date|\btoday(?= is|:)|\bcurrent[ _](?:date|time|datetime)(?: and time)?|\bit is now"
_TODAY = re.compile(rf"(?:{_SAYS_TODAY})(?: is)?[>:= ]{{1,4}}{_MOMENT}", re.IGNORECASE)
# These may give today's date, but also one person's: an appointment, say.
_MAYBE_TODAY = re.compile(
    rf"(?:\btoday|\bnow|^\W{{0,4}}(?:date|time))(?: is)?[>:= ]{{1,4}}{_MOMENT}", re.IGNORECASE | re.MULTILINE
)
_TIME_WORD = re.compile("today|now|date|time")
"""Each of those two needs one."""
_DATE_SHAPE = re.compile(rf"\d[-/.]\d\d?[-/.]\d|\d:\d\d|{_MONTH_OR_DAY}", re.IGNORECASE)
_DATE_OR_TIME = re.compile(r"\d(?:\d{3}-\d\d-\d\d|\d?:\d\d(?::\d\d)?(?:\.\d+)?)")
_WORD = re.compile(r"(?<![\w-])[\w-]{8,}")
_HEX = re.compile(r"(?:^|[_-])[0-9a-f]{8,}(?:$|[_-])")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_LEAST_KINDS_OF_CHARACTER = 8


def _digest(*texts: str) -> str:
    return xxh3_128_hexdigest(encode("\0".join(texts)))


def looks_random(word: str) -> bool:
    """Hosted providers draw their call ids at random. Others count, as in `functions.read:0`, alike for everyone."""
    for run in _LONG_RUN.findall(word):
        is_mixed = not run.isalpha() or sum(map(str.isupper, run)) > len(run) // 4
        if is_mixed and len(set(run)) >= _LEAST_KINDS_OF_CHARACTER:
            return True
    return False


def has_random_id(reply: Iterable[Part]) -> bool:
    return any(isinstance(part, Call) and looks_random(part.id) for part in reply)


def without_attribution(text: str) -> str:
    """Claude Code opens its system text with a line that the provider does not cache, and that may vary."""
    return _ATTRIBUTION.sub("", text)


def _unless_date(found: re.Match[str]) -> str:
    """A mere number, such as a balance, stays."""
    return "" if _DATE_SHAPE.search(found["moment"]) else found[0]


def _without_dates(pattern: re.Pattern[str], text: str) -> str:
    """The patterns are slow, so they get only the lines that they could match."""
    lines = [pattern.sub(_unless_date, line) if _TIME_WORD.search(line.lower()) else line for line in text.split("\n")]
    return "\n".join(lines)


@lru_cache(maxsize=64)
def _without_clock(text: str) -> str:
    """Today's date is the same for everyone."""
    return _without_dates(_TODAY, text)


def _unless_nonce(word: re.Match[str]) -> str:
    return "" if _HEX.search(word[0]) or looks_random(word[0]) else word[0]


@lru_cache(maxsize=64)
def _without_nonces(text: str) -> str:
    """A nonce cannot be told from a customer's id, so this alone never shows that two texts have one owner."""
    undated = _DATE_OR_TIME.sub("", _without_dates(_MAYBE_TODAY, _without_clock(text)))
    return _WORD.sub(_unless_nonce, undated)


def _system_texts(prompt: Prompt, messages: Iterable[Message]) -> list[str]:
    texts = [prompt.instructions, *(message.text for message in messages if message.role is Role.SYSTEM)]
    return list(map(without_attribution, texts))


def _wording(prompt: Prompt) -> str:
    return _digest(*map(_without_nonces, _system_texts(prompt, prompt.conversation.opening)))


def origin_of(prompt: Prompt, number: int) -> Origin:
    """What the model had been shown when it gave the reply of this round."""
    conversation = prompt.conversation
    earlier = conversation.rounds[:number]
    messages = [*conversation.opening, *(message for round_ in earlier for message in round_.inputs)]
    history = earlier[-1].key if earlier else conversation.opening_key
    request = _digest(history.hex(), prompt.tools_digest, *map(_without_clock, _system_texts(prompt, messages)))
    return Origin(request, _wording(prompt))


def is_own(hidden: Hidden, prompt: Prompt, round_: Round) -> bool:
    """Whether these hidden rounds led to this conversation's reply, and not to a stranger's that reads the same.

    Either the model was shown the very same request, or a random id shows that it is the very same reply.
    """
    earlier = prompt.conversation.rounds[: round_.number]
    # A reply without calls is found by the whole history before it, so an id anywhere in that will do.
    witnesses = [round_] if round_.exchanges else earlier
    is_same_reply = any(has_random_id(witness.said) for witness in witnesses)
    if hidden.origin is None:
        return is_same_reply or any(before.exchanges for before in earlier)
    origin = origin_of(prompt, round_.number)
    return hidden.origin.request == origin.request or (is_same_reply and hidden.origin.wording == origin.wording)


def family_of(conversation_id: str) -> str:
    """Conversations of one family open with the same exchange, and share their folds as far as they agree."""
    return conversation_id[:FAMILY_CHARS] if conversation_id.startswith("cv_") else conversation_id


def branch_of(conversation_id: str, difference: str) -> str:
    return family_of(conversation_id) + _digest(conversation_id, difference)[:_BRANCH_CHARS]


def name_of(prompt: Prompt, reply: Sequence[Part] = ()) -> str:
    """The conversation's id, which is stable from its first reply on.

    Where anyone could have got that first reply, the wording of the system text is part of the id.
    """
    first = prompt.conversation.first_reply(reply)
    family = prompt.conversation.family(reply)
    if has_random_id(first) or len(text_of(first)) >= _TELLING_REPLY_CHARS:
        return family
    return branch_of(family, _wording(prompt))
