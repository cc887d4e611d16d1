"""What one user sends or suffers never reaches another's prompt, history or window."""

import time

import pytest
from starlette.responses import JSONResponse

from gateway.demo.answers import BODIES, Say
from tests.support.rig import call, eventually, file_text

RANDOM_ID = "toolu_01HkQ7vX2mPz9RtB4cLw8NdY"


def misspelt(secret):
    """A call that CHECK asks about again, which makes a hidden round."""
    return Say(calls=[call("open_account", "functions.read:0", iban=secret)])


def read(call_id="functions.read:0"):
    return Say(calls=[call("read", call_id, path="balance")])


def ask_twice(agent, *replies):
    agent.rig.say(*replies)
    agent.results((agent.ask().calls[0][0], "12")).ask()
    return agent.rig.last.text


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("You serve Alice.", "You serve Bob."),
        ("Customer 1001", "Customer 1002"),
        ("The balance is now 4,821.", "The balance is now 77."),
        ("Spent today: 120", "Spent today: 45"),
        ("The visit.\nDate: 2027-03-02\nTime: 14:30", "The visit.\nDate: 2027-05-11\nTime: 09:00"),
        ("Born 1980-01-02", "Born 1991-03-04"),
        ("Account 3f2a9c1d7be04a55", "Account 91c0de55aa7b3e12"),
    ],
)
def test_a_hidden_round_stays_with_its_system_text(rig, wire, first, second):
    rig.start()
    alice, bob = (rig.agent(wire, system=system).user("My balance?") for system in (first, second))
    assert "DE89-ALICE" in ask_twice(alice, misspelt("DE89-ALICE"), read())
    assert "DE89-ALICE" not in ask_twice(bob.fork(), read())
    assert "DE89-ALICE" not in ask_twice(bob, misspelt("GB29-BOB"), read())
    alice.user("Thanks.").ask()
    assert "DE89-ALICE" in rig.last.text
    assert "GB29-BOB" not in rig.last.text


def test_a_hidden_round_stays_with_the_words_that_led_to_it(rig, wire):
    greeted = rig.start().agent(wire).user("Hi")
    greeted.ask()
    alice, bob = greeted.fork().user("I am DE89-ALICE."), greeted.fork().user("I am Bob.")
    ask_twice(alice, misspelt("DE89-ALICE"), read())
    assert "DE89-ALICE" not in ask_twice(bob, read())


@pytest.mark.parametrize(
    ("system", "call_id"),
    [
        ("Be brief. Today's date is 2027-01-0{}.", "call_1"),
        ("Date: Monday, January {}\nBe brief.", RANDOM_ID),
        ("x-anthropic-billing-header: cch=0000{}\nBe brief.", "call_1"),
        ("Be brief. Session 3f2a9c1d7be04a5{}", RANDOM_ID),
    ],
)
def test_dates_and_nonces_keep_the_hidden_rounds_and_the_id(rig, wire, system, call_id):
    agent = rig.start().agent(wire, system=system.format(1)).user("My balance?")
    rig.say(misspelt("DE89"), read(call_id))
    agent.ask()
    first, agent.system = agent.row.conversation, system.format(2)
    agent.results((call_id, "12")).ask()
    assert "DE89" in rig.last.text
    assert agent.row.conversation == first


def test_any_change_of_system_text_keeps_the_folds(rig, wire):
    agent = rig.start(budget=16_000, keep_rounds=3).agent(wire).read_files(8)
    pointers = rig.last.pointers
    rig.start(budget=200_000)
    agent.system = "You are now in planning mode."
    agent.ask()
    assert rig.last.pointers == pointers != []


@pytest.mark.parametrize("systems", [("Project A", "Project B"), ("One app", "One app")])
def test_strangers_who_open_alike_keep_their_own_histories(rig, cli, tmp_path, systems):
    rig.start()
    rules, names = ("Never touch payroll.csv.", "Always deploy the merger first."), []
    for system, rule in zip(systems, rules, strict=True):
        agent = rig.agent("chat", system=system)
        for words in ("Hi", rule, "Thanks."):
            agent.user(words).ask()
        names.append(agent.row.conversation)
        stored = "SELECT COUNT(*) FROM conversations WHERE turns = 4"
        eventually(lambda: rig.services.databases.archive.query(stored) == [(len(names),)])  # noqa: B023
    for name, own, other in zip(names, rules, rules[::-1], strict=True):
        assert cli("capsule", "compile", name, "--output", name).returncode == 0
        resume = (tmp_path / name / "resume.md").read_text()
        assert own in resume
        assert other not in resume


def long_chat(rig, turns=12, **options):
    agent = rig.agent("messages", tools=(), **options)
    for number in range(turns):
        agent.user(file_text(number, 60)).history.append({"role": "assistant", "content": "Noted."})
    return agent.user("Sum it all up.")


def is_whole(agent):
    texts = [message["content"] for message in agent.history]
    agent.ask()
    return all(text in agent.rig.last.text for text in texts)


@pytest.mark.parametrize("header", ["x-api-key", "anthropic-beta"])
def test_an_overflow_teaches_only_the_credential_and_options_that_met_it(rig, header):
    rig.provider.window, rig.provider.lists_window = 8_000, False
    assert not is_whole(long_chat(rig.start(), headers={header: "small"}))
    rig.provider.window = 100_000
    assert not is_whole(long_chat(rig, headers={header: "small"}))
    assert is_whole(long_chat(rig, headers={header: "large"}))


def test_a_learned_window_lapses(rig, monkeypatch):
    rig.provider.window, rig.provider.lists_window = 8_000, False
    assert not is_whole(long_chat(rig.start()))
    rig.provider.window, now = 100_000, time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3_700)
    assert is_whole(long_chat(rig))


def test_a_chat_is_not_cut_to_the_window_of_a_price_table(rig):
    rig.provider.lists_window = False
    assert is_whole(long_chat(rig.start(), model="gpt-4"))
    rig.provider.window = 8_192
    assert not is_whole(long_chat(rig, model="gpt-4", system="Another chat."))


def test_the_long_context_beta_outranks_the_listed_window(rig):
    rig.provider.window = 8_000
    agent = long_chat(rig.start(), turns=2, headers={"anthropic-beta": "context-1m-2025-08-07"})
    assert is_whole(agent)
    rig.provider.window = 100_000
    assert is_whole(long_chat(rig, headers=agent.headers))


def test_the_token_counts_of_one_conversation_cut_no_other(rig):
    def inflated(asked):
        body = BODIES["messages"](asked.answer(Say("Found.")))
        return JSONResponse(body | {"usage": body["usage"] | {"input_tokens": asked.usage.input}})

    rig.provider.window = 16_000
    rig.start()
    for number in range(6):
        rig.agent("messages", tools=()).user(file_text(100 + number, 100)).step(inflated)
    rig.rows(6)
    assert is_whole(long_chat(rig))
