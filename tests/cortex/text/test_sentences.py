import random

import pytest

from cortex.text.sentences import is_finished, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["It failed.", "why?", "No idea!"],
        ["Use a queue, e.g. Redis (i.e. not SQL).", "Redis vs. Kafka is settled."],
        ["Pi is 3.14 in main.py.", "The port is 5432.", "Keep it."],
        ["1. Read the file.", "Then stop."],
        ['She said "stop."', "**We did.**", "Good"],
        ["Wait...", "what?!", "Fine."],
    ],
)
@pytest.mark.parametrize("space", [" ", "\n", "\r\n\r\n", "\N{NO-BREAK SPACE}"])
def test_sentences_come_back_as_they_were_written(sentences, space):
    assert split_sentences(space.join(sentences)) == sentences


def test_a_script_without_spaces():
    assert split_sentences("不要改。真的吗？！「好。」对") == ["不要改。", "真的吗？！", "「好。」", "对"]


def test_only_white_space_is_lost():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(["a", ". ", ".", "\n", "e.g. ", "1. ", "。", '"', " ", "?"], k=rng.randint(0, 20)))
        assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def test_a_sentence_is_finished_by_its_stop():
    assert all(map(is_finished, ["Done.", '"Done?" ', "**好。**"]))
    assert not any(map(is_finished, ["", "Done, and", "see (main.py)"]))
