"""What a model gets for a query, after a real fold."""

import random
import re

import pytest

from archive.pointer import pointers_in
from cortex.model.conversation import Text, Thinking
from cortex.recall.folded import FoldedTexts
from cortex.recall.search import search
from cortex.recall.units import blocks, units
from tests.support.talk import Talk, prose


def function(name, body="total += step"):
    steps = [f"    for step in range({number}):\n        {body}  # {name}\n" for number in range(6)]
    return f"def {name}(total):\n" + "\n".join(steps) + "    return total\n"


def module(*functions):
    padding = [function(f"helper{number}") for number in range(40)]
    return "\n\n".join([*padding[:17], *functions, *padding[17:]])


def numbered(text):
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(text.split("\n"), 1))


def found(talk, query, tokens=6_000):
    """Once everything so far has been folded."""
    return search(query, FoldedTexts(talk.work(12).pause().last.draft).corpus({}), tokens)


def headings(answer):
    return re.findall(r"^\[Gateway: (round .*)\]$", answer, re.MULTILINE)


WALRUS = function("feed", "total += step").replace("range(3)", "walrus(3)")


@pytest.mark.parametrize("shown", [str, numbered])
def test_a_hit_is_a_whole_function_and_says_where_it_is_from(shown):
    talk = Talk().work(2).use("read", shown(module(WALRUS)), path="zoo.py")
    answer = found(talk, "walrus")
    [heading] = headings(answer)
    assert heading.startswith('round 3, read "zoo.py", rc_')
    assert WALRUS.strip() in re.sub(r"(?m)^ *\d+\t", "", answer)
    assert "helper" not in answer
    assert FoldedTexts(talk.last.draft).text_of(pointers_in(heading)[0]) == shown(module(WALRUS))


@pytest.mark.parametrize(
    ("tool", "arguments", "is_error", "note"),
    [
        ("edit", {"path": "/app/zoo.py", "old_string": "a", "new_string": "b"}, False, "was changed later in round 2"),
        ("bash", {"command": "git checkout zoo.py"}, False, "may have been changed later in round 2"),
        ("edit", {"path": "zoo.py", "old_string": "a", "new_string": "b"}, True, None),
        ("edit", {"path": "old_zoo.py", "old_string": "a", "new_string": "b"}, False, None),
    ],
)
def test_a_hit_says_if_its_file_was_changed_later(tool, arguments, is_error, note):
    talk = Talk().use("read", module(WALRUS), path="zoo.py").use(tool, is_error=is_error, **arguments)
    [heading] = headings(found(talk, "walrus"))
    assert note in heading if note else "changed" not in heading


def test_a_change_before_the_reading_is_not_a_later_one():
    talk = Talk().use("write", path="zoo.py", content="pass").use("read", module(WALRUS), path="zoo.py")
    assert "changed" not in found(talk, "walrus")


def test_an_edit_comes_with_both_its_sides():
    new = function("water")
    answer = found(
        Talk().use("edit", path="zoo.py", old_string=f"{WALRUS}\n\n{function('x')}", new_string=new), "walrus"
    )
    assert WALRUS in answer
    assert new.strip() in answer


def test_the_old_side_of_a_large_edit_and_a_failed_edit_are_named_as_such():
    assert "this edit replaced" in found(
        Talk().use("edit", path="a.py", old_string=module(WALRUS), new_string="?"), "walrus"
    )
    failed = Talk().use("edit", "No match.", is_error=True, path="a.py", old_string="seal", new_string="walrus")
    failed.use("edit", path="a.py", old_string="sea", new_string="bay")
    assert "which failed" in headings(found(failed, "walrus"))[0]


def test_an_error_comes_whole():
    frames = "".join(f'  File "zoo{number}.py", line 3, in feed\n    step()\n' for number in range(12))
    error = f"Traceback (most recent call last):\n{frames}KeyError: 'walrus'"
    assert error in found(
        Talk().use("bash", f"{prose('before')}\n{error}\n\n{prose('after')}", command="run"), "walrus"
    )


def test_a_command_that_matches_brings_the_start_of_its_result():
    talk = Talk().use("bash", "1742 kg\n" + prose("scale"), command="weigh\n" + prose("options", 9), why="walrus")
    assert "1742 kg" in found(talk, "walrus")


def test_hits_are_in_order_and_a_text_read_twice_comes_once_as_last_seen():
    talk = Talk().use("bash", "A walrus was seen.\n" + prose("log"), command="watch")
    talk.use("read", module(WALRUS), path="zoo.py").use("read", numbered(module(WALRUS)), path="zoo.py")
    talk.use("read", numbered("\n" + module(WALRUS)), path="zoo.py")
    answer = found(talk, "walrus")
    assert [heading.partition(",")[0] for heading in headings(answer)] == ["round 1", "round 4"]
    assert answer.count("walrus(3)") == 1


def test_a_version_that_differs_where_the_query_points_is_no_repeat():
    talk = Talk().use("read", module(WALRUS), path="zoo.py")
    answer = found(talk.use("read", module(WALRUS.replace("walrus(3)", "walrus(4)")), path="zoo.py"), "walrus")
    assert answer.index("walrus(3)") < answer.index("walrus(4)")


def test_reasoning_remarks_and_long_answers_can_be_found():
    said = (Thinking("Perhaps the penguin."), Text("Let me ask the narwhal."))
    talk = (
        Talk()
        .use("bash", said=said, command="ls")
        .turn(f"{prose('one')}\n\nThe walrus did it.\n\n{prose('two')}", "Ok")
    )
    for _ in range(4):
        talk.turn("Done.", "More.")
    assert headings(found(talk, "penguin"))[0].startswith("round 1, your reasoning")
    assert headings(found(talk, "narwhal"))[0].startswith("round 1, your reply")
    assert "The walrus did it." in found(talk, "walrus")


def test_a_result_that_was_too_large_to_send_can_be_searched():
    talk = Talk().within(8_000).use("bash", f"{prose('a', 2_000)}\nthe walrus\n{prose('b', 2_000)}", command="dump")
    assert "walrus" not in talk.view
    answer = search("walrus", FoldedTexts(talk.last.draft).corpus({}), 500)
    assert "\nthe walrus\n" in answer
    assert pointers_in(answer)[0] in talk.view


@pytest.mark.parametrize("seed", range(20))
def test_units_cover_a_text_exactly_and_none_is_long(seed):
    rng = random.Random(seed)
    pieces = ["\n", "\n\n", "    ", "}\n", "word " * 30, "x" * 700, "  12\t", "@@ a\n", "+\n", "語。" * 90, "\r\n"]
    text = "".join(rng.choices(pieces, k=rng.randint(0, 400)))
    found = [text[unit.start : unit.end] for block in blocks(text) for unit in units(text, block)]
    assert "".join(found) == text
    assert max(map(len, found)) <= 1_500
