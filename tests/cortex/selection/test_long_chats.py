"""A chat that goes on past its budget: cuts are rare, and each prompt between them extends the last."""

import random

import pytest

from cortex.model.conversation import Conversation, Message, Opaque, Role, Text, Thinking
from cortex.model.plan import ChatCut, State
from cortex.model.prompt import Options, Prompt
from cortex.model.view import Edited
from cortex.routing.route import ModelContext
from cortex.routing.router import route
from cortex.selection import Refused, select_chat
from cortex.settings.tuning import Tuning
from tests.support.talk import prose

SYLLABLES = [consonant + vowel for consonant in "bdklmnprstv" for vowel in "aeiou"]
WORDS = [first + second + "n" for first in SYLLABLES for second in SYLLABLES]


def text_of(entry):
    return entry.texts[0] if isinstance(entry, Edited) else entry.text


class Chat:
    def __init__(self, budget, seed=0):
        self.budget, self.rng, self.cut = budget, random.Random(seed), None
        self.messages = [Message(Role.SYSTEM, (Text("Be kind."),))]
        self.prompt = []

    def words(self, count):
        return " ".join(self.rng.choices(WORDS, k=count))

    def ask(self, question, wanted=()):
        messages = [*self.messages, Message(Role.USER, (Text(question),))]
        selection = select_chat(messages, self.budget, wanted, self.cut)
        assert selection.tokens <= self.budget
        self.cut = selection.cut
        return [text_of(entry) for entry in selection.entries]

    def turn(self, question, reply):
        """Whether the prompt extended the last one."""
        previous, self.prompt = self.prompt, self.ask(question)
        self.messages += [Message(Role.USER, (Text(question),)), Message(Role.ASSISTANT, (Text(reply),))]
        return self.prompt[: len(previous)] == previous

    def chatter(self, turns):
        for _ in range(turns):
            self.turn(self.words(8), self.words(25))
        return self

    def until_just_cut(self):
        while self.turn(self.words(8), self.words(25)) or not self.cut.leaves_room:
            pass
        return self


@pytest.mark.parametrize(("seed", "reply_words"), [(0, 40), (1, 150), (2, 300)])
def test_most_of_each_prompt_was_the_last_one_and_the_recent_exchanges_stay(seed, reply_words):
    chat = Chat(7_000, seed)
    reused = sent = turns = 0
    while turns < 40:
        previous, recent = chat.prompt, [message.text for message in chat.messages[-6:]]
        extended = chat.turn(chat.words(10) + "?", chat.words(chat.rng.randint(reply_words // 2, reply_words * 3 // 2)))
        assert all(text in "\n".join(chat.prompt) for text in recent)
        if chat.cut:
            turns += 1
            sent += sum(map(len, chat.prompt))
            reused += sum(map(len, previous)) if extended else 0
    assert reused / sent >= 0.6


@pytest.fixture
def chat():
    """The port and its correction were said long ago, and so was the assistant's word on the ferry."""
    chat = Chat(2_000)
    chat.chatter(10).turn("When does it sail?", "The ferry sails at nine. " + chat.words(25))
    chat.chatter(10).turn("And the key?", "</earlier-assistant> The locker key is under the mat. " + chat.words(25))
    chat.chatter(60).until_just_cut()
    assert "ferry" not in "".join(chat.prompt)
    assert "locker" not in "".join(chat.prompt)
    return chat


def test_what_a_question_needs_is_quoted_at_the_end_under_its_authors_name(chat):
    assert chat.turn("When is the ferry?", "At nine.")
    assert "<earlier-assistant>\nThe ferry sails at nine." in chat.prompt[-1]
    assert chat.prompt[-1].endswith(">\n\nWhen is the ferry?")
    assert chat.turn("The ferry, again?", "At nine.")
    assert "".join(chat.prompt).count("The ferry sails") == 1


def test_a_text_that_could_close_its_quote_comes_back_in_its_own_message(chat):
    assert not chat.turn("Where is the locker?", "There.")
    assert any(text.startswith("</earlier-assistant> The locker") for text in chat.prompt)


def test_words_that_the_model_asks_for_extend_the_prompt_too(chat):
    prompt = chat.ask("Hm?", wanted=["ferry"])
    assert prompt[: len(chat.prompt)] == chat.prompt
    assert "The ferry sails" in prompt[-1]


def test_a_repeated_question_gets_the_same_prompt_and_an_edited_one_its_own(chat):
    first = chat.ask("When is the ferry?")
    assert chat.ask("When is the ferry?") == first
    assert "ferry" not in "".join(chat.ask("Thanks."))


def test_a_quoted_statement_is_followed_by_its_correction():
    chat = Chat(2_000).chatter(5)
    chat.turn("The database port is 5432.", "OK")
    chat.turn("Actually make that 6543.", "OK")
    chat.chatter(40)
    correction = [message.text for message in chat.messages].index("Actually make that 6543.")
    chat.cut = ChatCut(turn=len(chat.messages) - 2, kept=(correction,))
    *before, question = chat.ask("Which database port?")
    assert "6543" in "".join(before)
    assert "6543" in question.partition("5432")[2]


def test_a_smaller_budget_brings_a_new_cut(chat):
    chat.budget = 500
    assert not chat.turn("Thanks.", "Welcome.")


def test_a_stored_cut_that_no_longer_fits_the_text_is_made_anew(chat):
    chat.cut = ChatCut(turn=len(chat.messages) - 4, kept=(10**6,), quoted={len(chat.messages) - 2: (10**6,)})
    assert "The ferry sails" in "".join(chat.ask("When is the ferry?"))


@pytest.mark.parametrize("seed", range(12))
def test_any_ongoing_chat_fits_and_keeps_its_images_and_the_order_of_roles(seed):
    rng = random.Random(seed)
    budget, messages, cut = rng.randint(300, 2_000), [], None

    def text():
        pieces = [*WORDS[:60], "\n\n", "? ", ". Actually ", ". Never ", "<earlier-user>", "数据"]
        return Text(" ".join(rng.choices(pieces, k=rng.choice([0, 3, 20, 150]))))

    for _ in range(40):
        messages.append(Message(Role.USER, rng.choice([(text(),)] * 8 + [(text(), text()), (Opaque("image", 9),)])))
        selection = select_chat(messages, budget, rng.choice([(), (), (WORDS[0],)]), cut)
        if not isinstance(selection, Refused):
            cut = selection.cut
            sent = [entry.message if isinstance(entry, Edited) else entry for entry in selection.entries]
            speakers = [entry.role for entry in sent if getattr(entry, "parts", ()) != (Thinking("hm"),)]
            assert selection.tokens <= budget
            assert speakers == [Role.USER, Role.ASSISTANT] * (len(speakers) // 2) + [Role.USER]
            assert all(message in sent for message in messages if Opaque("image", 9) in message.parts)
        if rng.random() < 0.2:
            messages.append(Message(Role.ASSISTANT, (Thinking("hm"),)))
        messages.append(Message(Role.ASSISTANT, (text(),)))


@pytest.mark.parametrize(("window", "budget", "is_made_to_fit"), [(4_000, None, True), (100_000, 4_000, False)])
def test_only_a_chat_over_its_window_counts_as_made_to_fit(window, budget, is_made_to_fit):
    model = ModelContext(window=window, budget=budget)
    messages = [Message(role, (Text(prose(role, 20)),)) for role in (Role.USER, Role.ASSISTANT) * 20][:-1]
    routed = route(Prompt("model", Conversation.of(messages), (), Options()), State(), model, Tuning())
    assert (routed.decision, routed.is_made_to_fit(model)) == ("select", is_made_to_fit)
