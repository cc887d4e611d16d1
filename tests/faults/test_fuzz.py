"""A short, seeded run of each fuzzer, and the kinds of fault that longer runs have found."""

import json

import pytest
from starlette.responses import JSONResponse

from benchmarks.fuzz import fuzz
from benchmarks.spoiling import conversation
from cortex.model.prompt import Amendment
from gateway.demo.answers import BODIES, Say
from gateway.transcripts import read_transcript
from gateway.wire import WIRES
from tests.support.rig import hello


@pytest.mark.parametrize(
    ("target", "inputs"),
    [("replies", 250), ("requests", 200), ("transcripts", 300), ("capsules", 1_000), ("mending", 3_000)],
)
def test_spoiled_input_is_refused_or_passed_on(tmp_path, target, inputs):
    assert fuzz(tmp_path, target, iter(range(inputs))) == {"inputs": inputs, "faults": {}}


def test_a_text_block_without_text_survives_an_amendment():
    body = {"output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": 7}]}]}
    assert WIRES["responses"].amend(body, Amendment("", ())) == body


@pytest.mark.parametrize("count", ["7", [7], -1, 10**30, 10**400])
def test_an_impossible_token_count_is_estimated_instead(rig, count):
    def script(asked):
        body = BODIES["chat"](asked.answer(Say("Hi.")))
        return JSONResponse(body | {"usage": body["usage"] | {"prompt_tokens_details": {"cached_tokens": count}}})

    rig.start().say(script)
    assert rig.post("chat", hello("chat")).status_code == 200
    [row] = rig.rows()
    assert (row.status, row.estimated, row.detail.warnings) == ("ok", 1, [])


@pytest.mark.parametrize(
    "fields", [{"tools": {"tools": [{}]}}, {"tools": [{"function": {"name": 7}}]}, {"max_tokens": "9"}]
)
def test_a_request_with_a_value_of_the_wrong_type_goes_on_unread(rig, fields):
    rig.start().post("chat", conversation("chat", 2) | fields)
    [row] = rig.rows()
    assert ("not a chat request" in row.detail.reasons[0], row.detail.warnings) == (True, [])


def test_a_transcript_with_a_value_of_the_wrong_type_is_left_out_by_line(tmp_path):
    message = {"role": "assistant", "content": [{"type": "toolCall", "id": "c", "name": 7}]}
    lines = [{"type": "session", "id": "s", "cwd": "."}, {"type": "message", "id": "a", "message": message}]
    (tmp_path / "pi.jsonl").write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
    transcript = read_transcript(tmp_path / "pi.jsonl")
    assert (transcript.messages, "line 2" in transcript.notices[0]) == ((), True)
