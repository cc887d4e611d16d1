from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.model.conversation import Message, Opaque, Role, Text, Thinking, part_tokens
from cortex.model.view import Edited, Note
from cortex.selection import Refused, select_chat
from cortex.selection.turns import GAP, NOTICE


def user(text, *more):
    return Message(Role.USER, (Text(text), *more))


def assistant(text):
    return Message(Role.ASSISTANT, (Text(text),))


def chatter(count, start=0):
    lines = [(f"Some small talk, round {n}, on nothing much.", f"Fine by me, round {n}.") for n in range(start, count)]
    return [message for said, replied in lines for message in (user(said), assistant(replied))]


def around(*messages):
    return [*chatter(40), *messages, *chatter(80, 40)]


def parts(entry):
    if isinstance(entry, Note):
        return [Text(entry.text)]
    if isinstance(entry, Edited):
        return [Text(entry.texts[at]) if at in entry.texts else part for at, part in enumerate(entry.message.parts)]
    return list(entry.parts)


def original(entry):
    return entry.message if isinstance(entry, Edited) else entry


def sent(selection):
    return "\n".join(part.text for entry in selection.entries for part in parts(entry) if isinstance(part, Text))


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("We parked the van behind the bakery.", "Where is the van parked?"),
        ("我们的数据库使用5432端口。", "数据库端口是多少？"),
        ("La contraseña del almacén es tulipán.", "¿Qué contraseña tiene el almacen?"),
    ],
)
def test_an_old_fact_arrives(fact, question):
    assert fact in sent(select_chat([*around(user(fact), assistant("Noted.")), user(question)], 200))


def test_an_answer_arrives_with_the_question_that_names_its_subject():
    history = around(user("Which kennel did we pick?"), assistant("Oakhill."))
    assert "Oakhill." in sent(select_chat([*history, user("Remind me of the kennel")], 200))


def test_a_long_match_beats_its_short_neighbours():
    long = assistant("The turbine needs oil. " + "Step after step follows here. " * 50)
    assert long in select_chat([*around(user("Go on."), long), user("What about the turbine?")], 500).entries


@pytest.mark.parametrize(
    "rule", ["Never use tabs.", "From now on, be brief.", "Totals must be in euros.", "必须用中文。"]
)
def test_a_standing_rule_stays_whatever_the_question(rule):
    assert rule in sent(select_chat([*around(user(rule), assistant("OK")), user("Small talk in round 3?")], 200))


def test_rules_that_pile_up_do_not_crowd_out_the_answer():
    rules = [message for n in range(200) for message in (user(f"Never touch lever {n}."), assistant("OK"))]
    assert "is teal" in sent(select_chat([user("The boat is teal."), *rules, user("What colour is the boat?")], 300))


@pytest.mark.parametrize("budget", range(70, 300, 7))
def test_a_statement_never_arrives_without_its_correction(budget):
    said = [user("The database port is 5432."), assistant("OK"), user("Actually make that 6543."), assistant("OK")]
    text = sent(select_chat([*around(*said), user("Which database port?")], budget))
    assert "6543" in text or ("5432" not in text and budget < 100)


def test_the_last_reply_stays_for_a_follow_up():
    poem = assistant("Roses and rivers and rain. " * 30)
    assert poem in select_chat([*chatter(80), user("A poem, please."), poem, user("Shorter.")], 300).entries


def test_a_long_paste_is_kept_in_part():
    paragraphs = [f"Clause {n} covers the usual matters of clause {n}, at the usual length." for n in range(200)]
    paragraphs[120] = "The deposit is returned within nineteen days of the end of the lease."
    selection = select_chat([user("\n\n".join(paragraphs)), assistant("Read."), user("And the deposit?")], 200)
    text = selection.entries[0].texts[0]
    assert GAP in text.partition(paragraphs[120])[2]
    assert selection.kept + selection.omitted == 202


def test_wanted_words_bring_in_what_was_left_out():
    history = [*around(user("the safe opens with 4711, as before"), assistant("OK")), user("Small talk in round 3?")]
    assert "4711" not in sent(select_chat(history, 150))
    wider = select_chat(history, 150, ["safe"])
    assert "4711" in sent(wider)
    assert wider.tokens <= 150


def test_asking_again_brings_other_chunks():
    history = [*chatter(200), user("Small talk?")]
    assert len({sent(select_chat(history, 300, ["talk"] * times)) for times in range(3)}) == 3


def test_reasoning_goes_with_its_reply():
    thought, reply = Message(Role.ASSISTANT, (Thinking("hmm"),)), assistant("The ferry leaves at nine.")
    entries = select_chat([*around(user("Well?"), thought, reply), user("When is the ferry?")], 200).entries
    assert entries[entries.index(reply) - 1] is thought


def test_mandatory_text_over_budget_is_refused():
    refused = select_chat([Message(Role.SYSTEM, (Text("word " * 300),)), *chatter(9), user("Hi")], 200)
    assert "mandatory text alone" in refused.reason


def test_threads_agree():
    def choose(_):
        return sent(select_chat([*chatter(300, 200), user("What was round 250?")], 300))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(choose, range(16)))) == 1


words = st.sampled_from(["port ", "Never do. ", "Actually ", "\n\n", "数据", "DECISION: x\n", "long " * 40, "? "])
texts = st.lists(words, max_size=8).map("".join).map(Text)
user_parts = st.lists(texts | st.just(Opaque("image", 20)), min_size=1, max_size=2) | st.tuples(texts)


@given(st.lists(st.tuples(user_parts, texts), max_size=12), st.integers(1, 700), st.lists(words, max_size=2))
def test_any_selection_fits_keeps_order_and_alternates(rounds, budget, wanted):
    messages = [Message(Role.SYSTEM, (Text("Be kind."),))]
    for said, reply in rounds:
        messages += [Message(Role.USER, tuple(said)), Message(Role.ASSISTANT, (reply,))]
    messages.append(user("Which port?"))
    selection = select_chat(messages, budget, wanted)
    if isinstance(selection, Refused):
        assert sum(message.tokens for message in messages) > budget
        return
    entries = selection.entries
    assert selection.tokens == sum(part_tokens(part) for entry in entries for part in parts(entry)) <= budget
    assert entries[0] is messages[0]
    assert [original(entry).role for entry in entries[1:]] == [*[Role.USER, Role.ASSISTANT] * len(entries)][
        : len(entries) - 1
    ]
    assert all(entry.message.role is Role.USER for entry in entries if isinstance(entry, Edited))
    assert sent(selection).endswith("Which port?")
    assert sent(selection).count(NOTICE) == bool(selection.omitted)
    places = [(at, messages.index(original(entry))) for at, entry in enumerate(entries) if not isinstance(entry, Note)]
    for (left, before), (right, after) in pairwise(places):
        assert before < after
        between = [part.text for entry in entries[left : right + 1] for part in parts(entry) if isinstance(part, Text)]
        assert after == before + 1 or GAP in "".join(between)
    assert all(message in map(original, entries) for message in messages if Opaque("image", 20) in message.parts)


CLAUSES = [f"Clause {n}. The tenant must keep room {n} of the building tidy and in good repair." for n in range(200)]
NOTICE_PERIOD = "Clause 77a. Either party may end the lease with eleven weeks of notice in writing."
LEASE = "\n\n".join([*CLAUSES[:78], NOTICE_PERIOD, *CLAUSES[78:]])


@pytest.mark.parametrize("history", [[], chatter(30)])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "How much notice do I give?"),
        ("How much notice do I give? Here is the text:", ""),
        ("Hello!", "I am moving abroad in the spring, so how much notice do I need to give?\n\nThanks."),
    ],
)
def test_a_question_about_a_long_paste_keeps_its_own_words_and_the_answer(history, before, after):
    selection = select_chat([*history, user(f"{before}\n\n{LEASE}\n\n{after}")], 500)
    assert selection.tokens <= 500
    assert all(text in sent(selection) for text in (before, NOTICE_PERIOD, after, NOTICE))
    assert GAP in parts(selection.entries[-1])[0].text


@pytest.mark.parametrize(
    "words", ["Can you translate this lease?", "Summarise it. Is the notice fair?", "Fix the lease.", "Any thoughts?"]
)
def test_a_paste_that_is_needed_whole_is_refused(words):
    assert isinstance(select_chat([user(f"{LEASE}\n\n{words}")], 500), Refused)


def test_more_of_a_paste_can_be_asked_for():
    messages = [user(f"{LEASE}\n\nHow much notice do I give?")]
    assert CLAUSES[150] not in sent(select_chat(messages, 500))
    assert CLAUSES[150] in sent(select_chat(messages, 500, ["150"]))
