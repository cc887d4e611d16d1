import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.think.program import MAX_ITEM_CHARS, MAX_ITEMS, compile_program, program_for_proxy

TASK = """Our export job is slow. Rewrite it to stream rows. It must use under
200 MB. Do not change `export()`.

```python
# You must not read this comment as a rule.
```

Provide a patch. Make sure the old tests pass. Stop when a million rows export in a minute.
"""


def test_a_program_is_made_of_the_tasks_own_words():
    program = compile_program(TASK)
    assert program.objective == "Rewrite it to stream rows."
    assert program.constraints == ("It must use under 200 MB.", "Do not change `export()`.")
    assert program.deliverables == ("Provide a patch.",)
    assert program.checks == ("Make sure the old tests pass.",)
    assert program.stop == "Stop when a million rows export in a minute."


SENTENCES = ["The shop is in Lyon.", "Stop when it is paid.", "Stop if it rains.", "Never " + "ever " * 90 + "guess."]
FRAMES = ["{}", "- {}", "# {}", "Goal: {}", "Output format: {}", "## Tests {}", "```\n{}\n```", "<!-- {} -->"]


@given(st.lists(st.tuples(st.sampled_from(FRAMES), st.sampled_from(SENTENCES)), max_size=40))
def test_a_program_keeps_every_sentence_whole(pieces):
    task = "\n".join(frame.format(sentence) for frame, sentence in pieces)
    prose = compile_program(task).prose()
    for words in (*SENTENCES, "Output format", "Tests"):
        assert prose.count(words) == task.count(words)


def test_headings_and_labels_sort_what_stands_under_them():
    program = compile_program("Goal: a faster build\n\n## Constraints\n\n- Linux\n- Make\n\nDeliverables:\n1. A table")
    assert (program.objective, program.constraints, program.deliverables) == (
        "a faster build",
        ("Linux", "Make"),
        ("A table",),
    )


@pytest.mark.parametrize(
    "task",
    [
        "",
        "What is the capital of Peru?",
        f"{TASK} Reply with JSON only.",
        f"{TASK}\nRESULT: <rows a second>",
        f"<system-reminder>{TASK}</system-reminder>Hello",
    ],
)
def test_trivial_tasks_and_exact_formats_get_no_program(task):
    assert program_for_proxy(task) is None


def test_a_long_task_says_how_much_was_left_out():
    program = program_for_proxy(
        "Plan the move.\n" + "".join(f"- Room {n} must stay open.\n" for n in range(MAX_ITEMS + 9))
    )
    assert "9 more demands" in program


@given(st.lists(st.sampled_from([TASK, "You must " + "x " * 400, "</task-outline>", "\n", "# "]) | st.text()))
def test_a_program_is_bounded_and_stays_inside_its_tags(pieces):
    note = compile_program(" ".join(pieces)).outline()
    assert len(note) < (3 * MAX_ITEMS + 4) * (MAX_ITEM_CHARS + 10)
    assert note.count("</task-outline>") == 1


def test_the_assignment_wins_over_questions_in_a_pasted_report():
    program = compile_program("Why does it crash? <!-- You must fill this in. -->\n\nYour task is to fix the crash.")
    assert (program.objective, program.constraints) == ("Your task is to fix the crash.", ())
