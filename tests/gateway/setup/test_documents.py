import json
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gateway.errors import InputError
from gateway.setup import jsonc
from gateway.setup.documents import Document
from gateway.setup.record import Record

COMMENTED = """\
// Mine
{
    "a": "http://x/*y*/", // the first
    /* "env": {} */
    "env": {
        "B": "1", // kept
    },
}
"""


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("s.json", None, '{\n  "env": {\n    "A": "é"\n  }\n}\n'),
        ("s.json", '{"env": {"B": 1}}', '{"env": {"B": 1, "A": "é"}}'),
        ("s.json", '{"env": null}', '{"env": {"A": "é"}}'),
        ("s.json", '{"env": {}, "env": {"A": 1}}', '{"env": {}, "env": {"A": "é"}}'),
        (
            "s.json",
            '\ufeff{\r\n\t"x": 1 // one\r\n}',
            '\ufeff{\r\n\t"x": 1, // one\r\n\t"env": {\r\n\t\t"A": "é"\r\n\t}\r\n}',
        ),
        ("s.jsonc", COMMENTED, COMMENTED.replace("// kept\n", '// kept\n        "A": "é",\n')),
        ("s.toml", "# Mine\n[env]\nA   = 'old'  # why\n", "# Mine\n[env]\nA   = 'é'  # why\n"),
        ("s.toml", 'env.B = 1\nx = 2\nenv.A = "old"\n', 'env.B = 1\nx = 2\nenv.A = "é"\n'),
        ("s.toml", 'env = { A = "old", B = 1 }', 'env = { A = "é", B = 1 }'),
    ],
)
def test_an_edit_keeps_comments_and_layout(name, before, after):
    assert Document(Path(name), before).edited({("env", "A"): "é"}).text == after


@pytest.mark.parametrize(("text", "message"), [("[]", "not a JSON object"), ('{\n"a": }', "line 2"), ("[" * 10**5, "")])
def test_a_file_that_cannot_be_read_is_named(text, message):
    with pytest.raises(InputError, match=f"s.json: .*{message}"):
        Document(Path("s.json"), text).edited({("a",): 1})


NAMES = st.sampled_from(["a", "b", 'q"//', "/*", ",}"])
VALUES = st.recursive(
    NAMES | st.integers(), lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner), max_leaves=6
)


@given(st.dictionaries(NAMES, VALUES), st.sampled_from([None, 2, "\t"]), st.lists(NAMES, max_size=2), st.booleans())
def test_undo_after_another_change_gives_the_original_values_and_keeps_comments(values, indent, parents, commented):
    text = json.dumps(values, indent=indent)
    text = text.replace("\n", " // note\n") if commented else text
    keys, inner = (*parents, "ours"), values
    for key in parents:
        assume(isinstance(inner := inner.get(key, {}), dict))
    original, record = Document(Path("s.json"), text), Record()
    written = original.edited({keys: "url"})
    record.note("client", original, written, [keys])
    restored = record.without_setup(written.edited({("theirs",): 1}))
    assert jsonc.parse(restored.text) == values | {"theirs": 1}
    assert restored.text.count("// note") == text.count("// note")
