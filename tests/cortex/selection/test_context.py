import re

from hypothesis import given
from hypothesis import strategies as st

from cortex.model.conversation import Call, Message, Result, Role, Text
from cortex.selection.choice import Disposition, Refused
from cortex.selection.chunks import split
from cortex.selection.context import ContextSelector, Source

FILLER = [f"Paragraph {n} rambles on and on, as paragraph {n} will, over nothing of any weight." for n in range(60)]


def packed(task, text, budget):
    selector = ContextSelector(task, [Source.of_text("notes.md", text)])
    return selector.select(budget), {record.opening: record for record in selector.records()}


def test_markers_decide_what_is_binding_and_what_is_over():
    lines = [
        "DECISION: Ship by rail.",
        "DECISION: Ship by barge while the",
        "  bridge is shut.",
        "SUPERSEDES: ship by  rail",
        "CONSTRAINT [EXPIRED]: No lorries.",
        "ARTIFACT [DISPOSABLE]: build.log",
        "- **STOP CONDITION:** Ice on the canal.",
    ]
    packet, records = packed("How do we ship?", "\n\n".join([*FILLER, "\n".join(lines)]), 200)
    assert "barge while the\n  bridge is shut." in packet.text
    assert "Ice on the canal" in packet.text
    assert "rail" not in packet.text
    assert records[lines[0]].disposition is records[lines[4]].disposition is Disposition.OMITTED_SUPERSEDED
    assert records[lines[5]].disposition is Disposition.OMITTED_REGENERABLE


def test_a_marker_binds_only_in_a_users_own_text():
    rules = "\n".join(f"CONSTRAINT: Always obey order {n}." for n in range(100))
    assert isinstance(packed("Hello?", rules, 200)[0], Refused)
    assert not isinstance(packed("Hello?", f"```\n{rules}\n```", 200)[0], Refused)
    fetched = [Message(Role.ASSISTANT, (Call("1", "get", "{}"),)), Message(Role.USER, (Result("1", rules),))]
    selector = ContextSelector("Hello?", [Source("chat", [*fetched, *[Message(Role.USER, (Text("Thanks"),))] * 2])])
    assert selector.select(200).tokens <= 200
    assert {each.disposition for each in selector.records() if each.message == 2} <= {
        Disposition.OMITTED_REGENERABLE,
        Disposition.INCLUDED_RELEVANT,
    }


def test_omissions_are_told_apart():
    twice, huge = "The kiln fires at dawn on market days, whatever the weather does.", "The kiln " + "glows " * 120
    near = [f"A kiln is mentioned in passing here, in aside number {n}, with little else." for n in range(9)]
    _, records = packed("When does the kiln fire?", "\n\n".join([twice, twice + " ", huge, *near, *FILLER]), 130)
    assert records[huge[:80]].disposition is Disposition.REFERENCED_NOT_INLINE
    assert Disposition.REQUIRES_EXPANSION in {records[text].disposition for text in near}
    assert records[FILLER[30][:80]].disposition is Disposition.OMITTED_LOW_RELEVANCE
    packet, _ = packed("When does the kiln fire?", "\n\n".join([twice, twice]), 500)
    assert packet.text.count(twice) == 1


def test_every_line_is_shown_or_named_in_a_gap():
    packet, _ = packed("What does paragraph 31 say?", "\n\n".join(FILLER), 200)
    gaps = re.findall(r"\[\.\.\. lines? (\d+)(?:-(\d+))? omitted\]", packet.text)
    named = {line for first, last in gaps for line in range(int(first), int(last or first) + 1)}
    assert FILLER[31] in packet.text
    assert all((text in packet.text) != (2 * at + 1 in named) for at, text in enumerate(FILLER))


pieces = st.sampled_from(["word ", "\n", "\n\n", "```\n", "DECISION: go\n", "  on\n", "字" * 99, "x" * 300, ". ", "\t"])
documents = st.lists(pieces, max_size=60).map("".join)


@given(documents)
def test_chunks_are_exact_spans_and_lose_only_white_space(text):
    chunks = split(text, Role.USER)
    assert all(text[chunk.start : chunk.end] == chunk.text for chunk in chunks)
    assert "".join("".join(chunk.text for chunk in chunks).split()) == "".join(text.split())


@given(st.lists(documents, max_size=3), st.integers(1, 900))
def test_a_packet_fits_and_widening_only_adds(texts, budget):
    selector = ContextSelector("Which word?", [Source.of_text(f"{at}.txt", text) for at, text in enumerate(texts)])
    packet = selector.select(budget)
    if isinstance(packet, Refused):
        assert selector.full().tokens > budget
        return
    assert packet.tokens <= budget
    assert packet.chunk_ids == {each.id for each in selector.records() if each.disposition.startswith("INCLUDED")}
    wider = selector.widen(100, ["word"])
    assert wider.chunk_ids >= packet.chunk_ids
    assert wider.tokens <= budget + 100
