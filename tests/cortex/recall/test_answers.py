import json
import random
import re

import pytest

from cortex.folding.excerpts import head_and_tail
from cortex.recall.answers import answer
from cortex.recall.corpus import Corpus, SearchedText
from cortex.recall.request import RecallRequest, request_of_call, request_of_text
from cortex.text.tokens import estimate_tokens

POINTER = "rc_aaaaaaaaaa"


def awkward_text(rng):
    pieces = [
        lambda: json.dumps([{"order": rng.random(), "note": "refund"} for _ in range(rng.randint(1, 300))]),
        lambda: rng.choice(["x", "7", " ", "\N{GRINNING FACE}", "語", "a1", "\ud800"]) * rng.randint(1, 4_500),
        lambda: "\n" * rng.randint(1, 50),
        lambda: "a refund was made\r",
    ]
    return "\n".join(rng.choice(pieces)() for _ in range(rng.randint(1, 6)))


def recall(text, tokens, **arguments):
    corpus = Corpus([SearchedText(POINTER, text)])
    return answer(request_of_call(arguments), {POINTER: text}.get, lambda: corpus, lambda _: False, tokens)


@pytest.mark.parametrize("seed", range(40))
def test_no_answer_is_over_its_budget(seed):
    rng = random.Random(seed)
    text, tokens = awkward_text(rng), rng.choice([0, 10, 60, 150, 400, 2_000])
    for arguments in (
        {},
        {"id": POINTER},
        {"id": "rc_unknown234"},
        {"id": POINTER, "start_line": rng.randint(1, 9)},
        {"id": POINTER, "query": "refund"},
        {"query": "refund order"},
    ):
        assert estimate_tokens(recall(text, tokens, **arguments)) <= tokens


@pytest.mark.parametrize("seed", range(20))
def test_paging_gives_back_every_character_once(seed):
    rng = random.Random(seed)
    text, tokens = awkward_text(rng), rng.choice([150, 400, 2_000])
    collected, arguments = "", {"id": POINTER}
    while arguments:
        page = recall(text, tokens, **arguments)
        heading, _, body = page.partition("\n") if page != text else ("", "", text)
        assert body
        collected += body
        arguments = {}
        if found := re.search(r"starts at line (\d+)", heading):
            arguments = {"id": POINTER, "start_line": int(found[1])}
        elif found := re.search(r"at id (\w+@\d+)", heading):
            arguments = {"id": found[1]}
    assert collected == text


def test_a_small_answer_still_shows_the_match_in_a_long_line():
    text = json.dumps([{"order": number, "note": "walrus" if number == 700 else "fine"} for number in range(900)])
    assert '"order": 700, "note": "walrus"' in recall(text, 150, query="walrus")


@pytest.mark.parametrize("seed", range(20))
def test_hits_and_excerpts_number_lines_as_pages_do(seed):
    rng = random.Random(seed)
    text = "\n".join(f"{awkward_text(rng)}\nrow {number} of the walrus" for number in range(4))
    lines = text.split("\n")

    _, *hits, _ = re.split(r"^\[Gateway: (.*)\]\n?", recall(text, 2_000, query="walrus"), flags=re.MULTILINE)[:-1]
    assert hits
    for heading, shown in zip(hits[::2], hits[1::2], strict=True):
        first = int(re.search(r"lines? (\d+)|$", heading)[1] or 1)
        offset = re.search(r"@(\d+)", heading)
        rest = text[int(offset[1]) :] if offset else "\n".join(lines[first - 1 :])
        assert rest.startswith(shown.removesuffix("\n"))

    head, gap = head_and_tail(text, rng.randint(30, 90), textual=False).split("\n[Gateway: ")
    if offset := re.search(r"@(\d+)", gap):
        arguments = {"id": f"{POINTER}@{offset[1]}"}
    else:
        head, arguments = head + "\n", {"id": POINTER, "start_line": re.match(r"lines (\d+)", gap)[1]}
    assert text.startswith(head + recall(text, 200, **arguments).partition("\n")[2])


def test_a_recall_line_counts_only_at_the_end_of_a_reply():
    assert request_of_text("Hm.\nRECALL: rc_abcdefgh23 lines 5-9\n") == (
        "Hm.\n",
        RecallRequest("rc_abcdefgh23", "", 5, 9),
    )
    assert request_of_text(" RECALL: the port number") == (" ", RecallRequest(query="the port number"))
    assert request_of_text("RECALL: the share of true positives found.\nPRECISION: the other one.") is None
    assert request_of_text("Total RECALL: a film") is None
    assert request_of_text("RECALL: rc_abcdefgh23@1200") == ("", RecallRequest("rc_abcdefgh23", offset=1200))
