"""Ids for calls that have none of their own. A result finds its call by the id, so each must be unique."""

import re
from base64 import b32encode
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from xxhash import xxh3_64_digest

from archive.pointer import encode
from cortex.check.calls import CheckedCall
from cortex.model.conversation import Call, Conversation

# Kimi reads the tool's name from the id, and goes wrong on a history whose ids have another form.
_KIMI_ID = re.compile(r"functions\.[\w.-]+:\d+")


def _hashed_id(conversation: Conversation, position: int, call: Call) -> str:
    """Nine letters and digits: the one form that Mistral's templates accept, and other providers too."""
    digest = xxh3_64_digest(conversation.key + encode(f"{position}\0{call.arguments}"))
    return b32encode(digest)[:9].decode().lower()


def _kimi_id(name: str, taken: set[str]) -> str:
    candidates = (f"functions.{name}:{number}" for number in count(len(taken)))
    return next(candidate for candidate in candidates if candidate not in taken)


def with_own_ids(calls: Sequence[CheckedCall], conversation: Conversation) -> list[CheckedCall]:
    """The calls, each with its id if no earlier call has that, and otherwise with a new one."""
    taken = {call.id for message in conversation.messages for call in message.calls}
    is_kimi = any(map(_KIMI_ID.fullmatch, taken | {checked.call.id for checked in calls}))
    named = []
    for position, checked in enumerate(calls):
        call = checked.call
        if call.id and call.id not in taken:
            own = call.id
        elif is_kimi:
            own = _kimi_id(call.name, taken)
        else:
            own = _hashed_id(conversation, position, call)
        taken.add(own)
        named.append(replace(checked, call=replace(call, id=own)))
    return named
