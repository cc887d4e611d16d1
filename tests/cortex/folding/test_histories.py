"""Whatever a client does, the view is valid and nothing is lost."""

from hypothesis import given, settings
from hypothesis import strategies as st

from archive.pointer import pointer_to, pointers_in
from cortex.model.conversation import Call, Role, Thinking, plain_text
from cortex.model.view import Edited, Note
from cortex.recall.folded import FoldedTexts
from cortex.settings.tuning import Tuning
from tests.support.talk import Talk, prose

MOVES = st.tuples(
    st.sampled_from(["work", "work", "edit", "fail", "huge", "ask", "turn", "pause", "rewind"]), st.integers(1, 9)
)


def play(talk, move, size, label):
    match move:
        case "work":
            for at in range(size):
                talk.use("bash", prose(f"{label}.{at}", 8 * size), command=label, said=(Thinking(f"On {label}."),))
        case "edit":
            talk.use("edit", path="a.py", old_string=prose(label, 2), new_string=prose(label, size))
        case "fail":
            talk.use("test", prose(label), is_error=True)
        case "huge":
            talk.use("bash", prose(label, 150 * size), command=label)
        case "ask":
            talk.use("AskUserQuestion", f"Answer {label}", question=prose(label, size))
        case "turn":
            talk.turn(prose(f"reply {label}", 3 * size), f"Words {label}")
        case "pause":
            talk.pause()
        case "rewind":  # What follows it is a fork.
            del talk.messages[max(1, len(talk.messages) - 4 * size) :]
            talk.ask()


def reachable(view, archive):
    """The view, and whatever its pointers lead to."""
    texts, seen = [view], set()
    for text in texts:
        new = set(pointers_in(text)) - seen
        seen |= new
        texts += [archive[pointer] for pointer in new]
    return "\n".join(texts), seen


def check(talk):
    messages = [
        entry.message if isinstance(entry, Edited) else entry for entry in talk.entries if not isinstance(entry, Note)
    ]
    assert messages == [message for message in talk.messages if message in messages]
    calls = [call.id for message in messages for call in message.calls]
    assert calls == [result.call_id for message in messages for result in message.results]
    assert messages[-1] is talk.messages[-1]
    view, archive = talk.view, {pointer_to(text): text for text in talk.archive}
    everything, pointers = reachable(view, archive)
    everything = everything.replace("\n> ", "\n")
    shelf = FoldedTexts(talk.last.draft)
    for message in talk.messages:
        for part in message.parts:
            if isinstance(part, Thinking):  # No packet points to it, but a search reads it.
                assert part.text in view or shelf.text_of(pointer_to(part.text))
                continue
            pieces = [value for _, value in part.fields()] if isinstance(part, Call) else [plain_text(part)]
            from_user = message.role is Role.USER or (pieces[:1] and pieces[0].startswith("Answer"))
            for piece in pieces:
                assert piece in (view if from_user else everything)
    assert all(shelf.text_of(pointer) == archive[pointer] for pointer in pointers)


@settings(max_examples=60)
@given(st.lists(MOVES, min_size=8, max_size=25), st.sampled_from([None, 5_000, 16_000]), st.integers(1, 6))
def test_every_original_can_be_recalled_from_a_valid_view(moves, window, keep):
    talk = Talk(tuning=Tuning(keep_rounds=keep, min_fold_tokens=500, log_rounds=8, fold_risk=0.5)).within(window)
    for number, (move, size) in enumerate(moves):
        play(talk, move, size, f"move {number}")
        check(talk)
        assert not window or talk.last.size.tokens <= window
