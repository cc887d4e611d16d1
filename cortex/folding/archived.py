"""The exact texts that go to the archive when a round is folded."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest
from typing import Any

from archive.pointer import Pointer, pointer_to
from cortex.agents.actions import Action
from cortex.agents.calls import target_of
from cortex.agents.material import material_of
from cortex.agents.tags import claims_authority
from cortex.folding.attachments import attachments_by_call
from cortex.model.conversation import Call, Round, Thinking, split_thinking, text_of
from cortex.model.memo import per_call, per_round

_FOLDER = re.compile(r"(?<![\w./\\:~-])(?:[A-Za-z]:|~)?(?:[/\\][\w.@-]+){3,30}(?=[/\\])")
_PATHS_CHARS = 400
_DEEP_PATH_SEPARATORS = 4
_TARGET_CHARS = 90
_SHORT_REPLY_CHARS = 600
_KEY_CHARS = 200


class Origin(StrEnum):
    CALL = "call"
    REPLY = "assistant's text"
    REASONING = "reasoning"


@dataclass(frozen=True, slots=True)
class ArchivedText:
    pointer: Pointer
    body: str
    origin: Origin
    round: int
    """Its number, from 0."""
    action: Action | None = None
    """For a call: its tool, target, outcome and changes."""
    opening: str = ""
    """What a call's record has before its result. Joined only on demand, so the result is in memory once."""

    @property
    def text(self) -> str:
        return self.opening + self.body


def short_paths(text: str) -> str:
    """A deep path keeps its last folder."""

    def last_folder(folder: re.Match[str]) -> str:
        start = max(folder[0].rfind("/"), folder[0].rfind("\\"))
        return "..." + folder[0][start:]

    if text.count("/", 0, _PATHS_CHARS) + text.count("\\", 0, _PATHS_CHARS) < _DEEP_PATH_SEPARATORS:
        return text
    return _FOLDER.sub(last_folder, text[:_PATHS_CHARS]) + text[_PATHS_CHARS:]


@per_call
def short_target(call: Call) -> str:
    short = short_paths(target_of(call))
    return short if len(short) <= _TARGET_CHARS else short[:_TARGET_CHARS] + "..."


def _leaves(arguments: Any) -> Iterator[tuple[str, str]]:
    """Each value without JSON's escapes, under its whole path, such as `edits[0].old`."""
    pending = [("", arguments)]
    while pending:
        path, value = pending.pop()
        if value and isinstance(value, dict):
            pending += [(f"{path[-_KEY_CHARS:]}.{key}", inner) for key, inner in reversed(value.items())]
        elif value and isinstance(value, list):
            pending += reversed([(f"{path[-_KEY_CHARS:]}[{at}]", inner) for at, inner in enumerate(value)])
        else:
            yield path.removeprefix("."), value if isinstance(value, str) else json.dumps(value)


@per_call
def records_arguments(call: Call) -> bool:
    """If a short target is all that the call said, a packet's line says it and the archive holds the bare result."""
    values = list(call.value.values()) if isinstance(call.value, dict) else [call.value]
    return bool(values) and values != [short_target(call)]


def call_record(call: Call, output: str) -> str:
    """Pointers in stored packets are hashes of this text, so its form must not change."""
    if not records_arguments(call):
        return output
    arguments = "\n".join(f"{path}:\n{value}" if path else value for path, value in _leaves(call.value))
    return f"--- call ---\n{arguments}\n--- result ---\n{output}"


def _archived(round_: Round, textual: bool) -> Iterator[ArchivedText]:
    material, number = material_of(round_, textual), round_.number
    plain = [part.text for part in round_.said if isinstance(part, Thinking) and not part.sealed_size]
    tagged = split_thinking(text_of(round_.said))[0]
    if (reasoning := "\n".join(filter(None, [*plain, tagged]))).strip():
        yield ArchivedText(pointer_to(reasoning), reasoning, Origin.REASONING, number)
    if len(material.said) > _SHORT_REPLY_CHARS or claims_authority(material.said):
        yield ArchivedText(pointer_to(material.said), material.said, Origin.REPLY, number)
    for action, attachments in zip_longest(material.actions, attachments_by_call(round_)):
        # The lines of attachments also tell apart the records of calls that gave nothing else.
        opening = "".join(f"{attachment.line}\n" for attachment in attachments or ()) + call_record(action.call, "")
        result = action.result.text
        yield ArchivedText(pointer_to(opening + result), result, Origin.CALL, number, action, opening)


@per_round
def _of_native_round(round_: Round) -> tuple[ArchivedText, ...]:
    return tuple(_archived(round_, textual=False))


@per_round
def _of_textual_round(round_: Round) -> tuple[ArchivedText, ...]:
    return tuple(_archived(round_, textual=True))


def archived_texts(round_: Round, textual: bool) -> tuple[ArchivedText, ...]:
    return _of_textual_round(round_) if textual else _of_native_round(round_)
