import pytest

from cortex.routing.route import Recall
from tests.support.talk import Talk, prose

BASH = "Look.\n```bash\nls\n```"
STYLES = [
    (BASH, "<returncode>0</returncode>\n{}"),
    (BASH, "OBSERVATION:\n{}"),
    (BASH, "{}\n(Open file: n/a)\n(Current directory: /repo)\nbash-$"),
    ("Look.\n<function=run>\n<parameter=command>ls</parameter>\n</function>", "EXECUTION RESULT of [run]:\n{}"),
]


def converse(reply, output, talk=None):
    talk = talk or Talk(tools=())
    for number in range(12):
        talk.turn(reply, output.format(prose(f"output {number}")))
    return talk.pause()


@pytest.mark.parametrize(("reply", "output"), STYLES)
def test_command_output_folds_and_a_persons_words_do_not(reply, output):
    talk = converse(reply, output)
    assert prose("output 0") not in talk.view
    assert any(prose("output 0") in text for text in talk.archive)
    assert talk.last.recall is Recall.TEXT
    assert "RECALL:" in talk.view
    converse(reply, output, talk.turn(reply, prose("a person's words")))
    assert talk.plan.frontier > 13
    assert prose("a person's words") in talk.view


@pytest.mark.parametrize(("reply", "output"), [(BASH, "I ran it and got:\n{}"), ("I see.", "OBSERVATION:\n{}")])
def test_one_sign_alone_is_a_chat(reply, output):
    assert converse(reply, output).last.entries is None
