from dataclasses import replace
from importlib.resources import files

import pytest
from abnf import ParseError, Rule
from hypothesis import example, given, settings
from hypothesis import strategies as st

from capsule.pcsf.syntax import CAPS, MAX_CHARS, Chain, Entry, Pcsf, canonical, check, parse, validate
from capsule.pcsf.transform import fit, stamp, stitch
from capsule.records import CapsuleError


class Grammar(Rule):
    pass


Grammar.load_grammar(files("capsule.pcsf").joinpath("grammar.abnf").read_text("ascii"))

SAMPLE = """\
PCSF v1.2
CHAIN: hops=2 origin=0badcafe
[L1]
DECISION | Use SQLite | one file
[L2]
Redis | needs a server | -
[L3]
STATE: halfway
[L4]
TONE: brief
[L5]
TODO | Write docs | LOW
SEED: Ship the importer
"""

printable = st.characters(min_codepoint=32, max_codepoint=126, exclude_characters="|")
fields = st.text(printable, min_size=1, max_size=60).map(str.strip).filter(bool)
labels = st.sampled_from(["DECISION", "NEXT", "TONE", "A_B"])
shapes = {
    1: (labels, fields, fields),
    2: (fields | st.sampled_from(["SEED: x", "[L3]"]), fields, fields),
    3: (labels, fields),
    4: (labels, fields),
    5: (labels, fields, st.sampled_from(["HIGH", "MED", "LOW"])),
}


@st.composite
def capsules(draw, most=None):
    layers = {n: draw(st.lists(st.tuples(*shape), max_size=most or CAPS[n])) for n, shape in shapes.items()}
    entries = tuple(Entry(number, each) for number, layer in layers.items() for each in layer)
    chain = draw(st.none() | st.builds(Chain, st.integers(1, 999), st.just("0badcafe")))
    return Pcsf(draw(fields), entries, chain, draw(st.booleans()))


def in_grammar(text):
    try:
        Grammar("capsule").parse_all(text)
    except ParseError:
        return False
    return True


@given(capsules())
def test_print_and_parse_round_trip(capsule):
    assert parse(str(capsule), allow=("length",)) == capsule


@settings(max_examples=300)
@given(st.integers(0, len(SAMPLE)), st.integers(0, 3), st.text("AZaz019 |:[]L\n\té-", max_size=2))
@example(0, 0, "")
@example(SAMPLE.index("[L3]"), 0, "a | b | c\n" * 7)
@example(SAMPLE.index("[L3]"), 0, "a | b | c\n" * 8)
def test_the_parser_accepts_exactly_what_the_grammar_does(at, removed, added):
    text = SAMPLE[:at] + added + SAMPLE[at + removed :]
    assert (not validate(text)) == in_grammar(canonical(text))


@settings(max_examples=20)
@given(capsules(most=2))
def test_what_is_printed_is_in_the_grammar(capsule):
    assert in_grammar(str(capsule))


@given(capsules(most=14), st.booleans())
def test_fit_is_valid_keeps_l1_and_accounts_for_every_entry(capsule, for_stamp):
    core = replace(capsule, entries=tuple(capsule.layer(1)), stamped=capsule.stamped or for_stamp)
    if validate(str(core)):
        with pytest.raises(CapsuleError, match="L1 and SEED"):
            fit(capsule, for_stamp)
        return
    fitted, dropped = fit(capsule, for_stamp)
    assert not validate(str(stamp(fitted) if for_stamp else fitted))
    assert (fitted.layer(1), fitted.seed) == (capsule.layer(1), capsule.seed)
    assert sorted(map(str, [*fitted.entries, *dropped])) == sorted(map(str, capsule.entries))


def test_fit_sacrifices_in_order():
    low, medium, high = (Entry(5, ("TODO", "work", priority)) for priority in ("LOW", "MED", "HIGH"))
    extra, state, ruled_out = Entry(4, ("A", "x")), Entry(3, ("A", "x")), Entry(2, ("a", "b", "c"))
    last = Entry(4, ("B", "x"))
    _, dropped = fit(Pcsf("s" * (MAX_CHARS - 20), (ruled_out, state, extra, last, high, low, medium)))
    assert dropped == [low, extra, state, medium, ruled_out, high, last]


@settings(max_examples=15)
@given(st.lists(capsules(), min_size=2, max_size=5))
def test_fifty_stitches_stay_valid_and_within_the_limit(others):
    current, origins = Pcsf("start"), set()
    for hop in range(1, 51):
        other = others[hop % len(others)]
        new = replace(
            other, chain=None, entries=(Entry(1, ("DECISION", f"hop {hop}", "why " * 9 + ".")), *other.entries)
        )
        stitched, dropped = stitch(current, new)
        assert not check(str(stitched)) and len(str(stitched)) <= MAX_CHARS
        assert {*current.entries, *new.entries} == {*stitched.entries, *dropped}
        current = parse(str(stitched))
        assert current.chain.hops == hop
        origins.add(current.chain.origin)
    assert len(origins) == 1


def test_in_a_stitch_the_newer_wins_and_the_oldest_l1_goes_first():
    facts = tuple(Entry(1, ("FINDING", f"fact {number}", "-")) for number in range(12))
    newer = (Entry(2, ("use sqlite", "too slow", "-")), Entry(4, ("TONE", "chatty")))
    stitched, dropped = stitch(parse(SAMPLE), Pcsf("New aim", newer))
    assert list(map(str, dropped)) == ["DECISION | Use SQLite | one file", "TONE: brief"]
    assert (stitched.seed, stitched.chain) == ("New aim", Chain(3, "0badcafe"))
    stitched, dropped = stitch(Pcsf("a", facts[:11]), Pcsf("b", (facts[11], Entry(1, ("FINDING", "new", "-")))))
    assert dropped == [facts[0]]


@settings(max_examples=30)
@given(capsules(most=1), st.characters(exclude_categories=["Cs"]) | st.sampled_from("0aA \n|"))
def test_any_one_changed_character_fails_check(capsule, char):
    text = str(stamp(capsule))
    assert not check(text)
    for at in range(len(text)):
        assert text[at] == char or check(text[:at] + char + text[at + 1 :])


@settings(max_examples=10)
@given(capsules(most=1))
def test_spaces_that_a_terminal_adds_to_lines_make_no_difference(capsule):
    assert not check(str(stamp(capsule)).replace("\n", "  \n") + " \n")
