"""Selection for a chat without tools. Order and roles stay, every gap is marked, and nothing is reworded."""

from collections.abc import Sequence
from dataclasses import dataclass

from cortex.model.conversation import Message, Role
from cortex.model.view import Entry
from cortex.selection.choice import Choice, Layout, Refused
from cortex.selection.turns import ChunkedChat, question_on_paste, size_of

_GAP_TOKENS = 3


@dataclass(frozen=True)
class ChatSelection:
    entries: tuple[Entry, ...]
    tokens: int
    kept: int
    omitted: int


def _select(chat: ChunkedChat, question: str, budget_tokens: int, wanted: Sequence[str]) -> ChatSelection | Refused:
    choice = Choice(chat.scorer(), Layout(chat.costs, _GAP_TOKENS, chat.size), question, chat.newest(turns=2))
    if refused := choice.decide(budget_tokens, dict.fromkeys(chat.pinned, "must stay in place"), wanted):
        return refused
    entries = chat.entries(sorted(choice.kept))
    return ChatSelection(tuple(entries), size_of(entries), len(choice.kept), len(chat.chunks) - len(choice.kept))


def select_chat(messages: Sequence[Message], budget_tokens: int, wanted: Sequence[str] = ()) -> ChatSelection | Refused:
    """What to send of a chat whose last user message is the question. `wanted` holds words to bring in as well."""
    asked_at = next((at for at in reversed(range(len(messages))) if messages[at].role is Role.USER), None)
    if asked_at is None:
        return Refused("there is no user message to select for")
    chat = ChunkedChat(messages, asked_at)
    if (size := size_of(messages)) <= budget_tokens:
        return ChatSelection(tuple(messages), size, kept=len(chat.chunks), omitted=0)
    result = _select(chat, messages[asked_at].text, budget_tokens, wanted)
    if isinstance(result, Refused) and (found := question_on_paste(messages[asked_at])):
        question, paste = found
        return _select(ChunkedChat(messages, asked_at, paste), question, budget_tokens, wanted)
    return result
