"""Selection for a chat without tools. Order and roles stay, every gap is marked, and nothing is reworded.

A server reads only the part of a prompt that differs from the last one. So a chat is cut rarely, and until the next
cut each prompt extends the last: by the new exchange, and by quotes of what the new question needs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cortex.model.conversation import Message, Role
from cortex.model.plan import ChatCut
from cortex.model.view import Entry
from cortex.selection.choice import Choice, Layout, Refused
from cortex.selection.quotes import OPENING_TOKENS, TAG_TOKENS, can_be_quoted
from cortex.selection.turns import ChunkedChat, question_on_paste, size_of

_GAP_TOKENS = 3
_RECENT_TURNS = 6
_RECENT_SHARE = 0.75
"""The recent turns stay whole as far as they fit in this share of the room beside the pinned text."""
_LEAST_OLDER_TOKENS = 150
_CUT_SHARE = 0.5
"""How much of that room a cut fills when it leaves room for the next turns."""
_OLDER_SHARE = 0.15
"""Such a cut gives at least this much of it to what is older than the recent turns."""
_QUOTES_SHARE = 0.22
"""Of the budget. One question's quotes may take what the latest turns leave of it."""
_TURNS_WEIGHED = 4


@dataclass(frozen=True)
class ChatSelection:
    entries: tuple[Entry, ...]
    tokens: int
    kept: int
    omitted: int
    cut: ChatCut | None = None
    """To be given as `earlier` with the chat's next question."""
    reused_tokens: int = 0
    """How much of it stood at the start of the previous prompt too."""


class _Selector:
    def __init__(self, chat: ChunkedChat, question: str, budget_tokens: int, wanted: Sequence[str]) -> None:
        self._chat = chat
        self._budget = budget_tokens
        self._wanted = wanted
        layout = Layout(chat.costs, _GAP_TOKENS, chat.size)
        newest = [at for turn in chat.latest_turns(2) for at in reversed(turn.chunks)]
        self._choice = Choice(chat.scorer(), layout, question, newest)

    def cut(self, leaves_room: bool) -> ChatSelection | Refused:
        """A new choice for this question, which shares no prefix with the previous prompt."""
        chat = self._chat
        room = self._budget - chat.size(chat.pinned)
        # What the model asks for may be long, so then it has the first claim on all the room.
        recent = [] if self._wanted else self._recent(room)
        budget = self._budget - self._room_to_leave(room, recent) if leaves_room and not self._wanted else self._budget
        refused = self._decide(budget, [*chat.pinned, *recent])
        if refused and (recent or budget < self._budget):  # Binding markers have taken the room.
            refused = self._decide(self._budget, chat.pinned)
        if refused:
            return refused
        kept = sorted(self._choice.kept)
        before = tuple(at for at in kept if at < chat.turns[chat.asked_turn].chunks.start)
        return self._selection(kept, ChatCut(chat.asked_turn, before, leaves_room))

    def _decide(self, budget_tokens: int, pinned: Sequence[int]) -> Refused | None:
        return self._choice.decide(budget_tokens, dict.fromkeys(pinned, "must stay in place"), self._wanted)

    def _recent(self, room: int) -> list[int]:
        recent: list[int] = []
        for turn in self._chat.latest_turns(_RECENT_TURNS):
            if self._cost([*recent, *turn.chunks]) > min(room * _RECENT_SHARE, room - _LEAST_OLDER_TOKENS):
                break
            recent += turn.chunks
        return recent

    def _room_to_leave(self, room: int, recent: Sequence[int]) -> int:
        needed = self._cost({*recent, *self._choice.best_matches()[:1]}) + _OLDER_SHARE * room
        return max(int(room - max(needed, _CUT_SHARE * room)), 0)

    def _cost(self, chunks: Iterable[int]) -> int:
        return sum([self._chat.costs[at] for at in chunks])

    def extend(self, earlier: ChatCut) -> ChatSelection | None:
        """The previous prompt with the new turns and quotes. None if what the question needs most has no room."""
        chat = self._chat
        since = range(chat.turns[earlier.turn].chunks.start, len(chat.chunks))
        kept = sorted({*since, *chat.pinned, *[at for at in earlier.kept if at < since.start]})
        # This turn may have been planned before, for another wording of its question.
        quoted = {turn: chunks for turn, chunks in earlier.quoted.items() if turn < chat.asked_turn}
        quoted_chunks = {at for chunks in quoted.values() for at in chunks}
        # Stored numbers mean other chunks if the text is now split otherwise, as it may be after an upgrade.
        if not all(at < len(chat.chunks) and can_be_quoted(chat.chunks[at]) for at in quoted_chunks):
            return None
        plain = self._selection(kept, replace(earlier, quoted=quoted))
        if plain.tokens > self._budget:
            return None
        quotes = self._quotes(quoted_chunks.union(kept), room=self._budget - plain.tokens)
        if quotes is None:
            return None
        extended = plain
        if quotes:
            extended = self._selection(kept, replace(earlier, quoted={**quoted, chat.asked_turn: quotes}))
        new_tokens = sum(chat.costs[chat.turns[chat.asked_turn - 1].chunks.start :])
        return replace(extended, reused_tokens=max(plain.tokens - new_tokens, 0))

    def _quotes(self, in_view: set[int], room: int) -> tuple[int, ...] | None:
        """The chunks to quote before the question, or None if a new cut would serve it better."""
        chunks, chosen = self._chat.chunks, set[int]()
        # Long exchanges bring the next cut soon enough by themselves.
        latest = self._cost(at for turn in self._chat.latest_turns(_TURNS_WEIGHED) for at in turn.chunks)
        allowance = room if self._wanted else self._budget * _QUOTES_SHARE - latest
        for need in self._choice.needs(in_view, self._budget, self._wanted):
            widened = chosen.union(need.chunks)
            cost = OPENING_TOKENS + sum([chunks[at].tokens + TAG_TOKENS for at in widened])
            if cost > allowance and not need.essential:
                continue
            if cost <= room and all(can_be_quoted(chunks[at]) for at in need.chunks):
                chosen = widened
            elif need.essential or not chosen:
                return None
        return tuple(sorted(chosen))

    def _selection(self, kept: list[int], cut: ChatCut) -> ChatSelection:
        entries = self._chat.entries(kept, cut.quoted)
        shown = len({*kept, *[at for chunks in cut.quoted.values() for at in chunks]})
        return ChatSelection(tuple(entries), size_of(entries), shown, len(self._chat.chunks) - shown, cut)


def select_chat(
    messages: Sequence[Message], budget_tokens: int, wanted: Sequence[str] = (), earlier: ChatCut | None = None
) -> ChatSelection | Refused:
    """What to send of a chat whose last user message is the question. It is never over the budget.

    `wanted` holds words to bring in as well, and `earlier` is the `cut` of the chat's previous selection. A chat's
    first cut fills the budget, as no other question may follow. Later ones leave room to grow.
    """
    asked_at = next((at for at in reversed(range(len(messages))) if messages[at].role is Role.USER), None)
    if asked_at is None:
        return Refused("there is no user message to select for")
    chat = ChunkedChat(messages, asked_at)
    if (size := size_of(messages)) <= budget_tokens:
        return ChatSelection(tuple(messages), size, kept=len(chat.chunks), omitted=0)
    selector = _Selector(chat, messages[asked_at].text, budget_tokens, wanted)
    result: ChatSelection | Refused
    if earlier and earlier.turn < chat.asked_turn:
        result = selector.extend(earlier) or selector.cut(leaves_room=True)
    else:
        result = selector.cut(leaves_room=bool(earlier and earlier.leaves_room))
    if isinstance(result, Refused) and (found := question_on_paste(messages[asked_at])):
        question, paste = found
        return _Selector(ChunkedChat(messages, asked_at, paste), question, budget_tokens, wanted).cut(leaves_room=False)
    return result
