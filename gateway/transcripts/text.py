"""Plain text: a chat whose turns begin with "User:" and "Assistant:" or such headings, or else one document."""

import re

from cortex.model.conversation import Message, Role, Text
from gateway.transcripts.base import Transcript

_ROLES = {"system": Role.SYSTEM, "user": Role.USER, "human": Role.USER, "you": Role.USER}
_LABEL_OR_FENCE = re.compile(
    r"^(?:```|(?:#{1,4} |\*\*)?(system|user|human|you|assistant|ai|claude|chatgpt)(?: said)?(?:\*\*)? ?:(?:\*\*)?"
    r"|#{1,4} (user|human|assistant|claude|chatgpt)[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_PROSE_SUFFIXES = ("", ".txt", ".md", ".markdown", ".log")


def read(name: str, text: str, suffix: str) -> Transcript:
    turns = _turns(text) if suffix in _PROSE_SUFFIXES else []
    if any(turn.role is Role.ASSISTANT for turn in turns):
        return Transcript(name, "text-chat", tuple(turns))
    return Transcript(name, "text", (Message(Role.USER, (Text(text),)),))


def _turns(text: str) -> list[Message]:
    starts, in_code = [(0, 0, Role.USER)], False
    for found in _LABEL_OR_FENCE.finditer(text):
        if not (label := found[1] or found[2]):
            in_code = not in_code
        elif not in_code:
            starts.append((found.start(), found.end(), _ROLES.get(label.lower(), Role.ASSISTANT)))
    if not any(role is Role.USER for _, _, role in starts[1:]):
        return []
    ends = [start for start, _, _ in starts[1:]] + [len(text)]
    said = [(role, text[start:end].strip()) for (_, start, role), end in zip(starts, ends, strict=True)]
    return [Message(role, (Text(words),)) for role, words in said if words]
