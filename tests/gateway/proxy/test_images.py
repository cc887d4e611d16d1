"""Images and documents in tool results fold with their round, and a recall brings them back."""

import base64
import json
import random
import re
import struct

import pytest

from cortex.recall.attachments import NOT_ATTACHED
from gateway.demo.answers import Say
from tests.support.rig import call


def png(number, width=1280, height=800):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(header + random.Random(number).randbytes(300)).decode()


def image(wire, data):
    url = f"data:image/png;base64,{data}"
    return {
        "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        "responses": {"type": "input_image", "image_url": url, "detail": "high"},
        "chat": {"type": "image_url", "image_url": {"url": url}},
    }[wire]


def look(agent, blocks):
    """Adds a round for each block, in which one and the same call gives that block and no text."""
    for block in blocks:
        number = agent.files_read = agent.files_read + 1
        agent.step(Say(calls=[call("read", f"call_{number}", path="screen")]), [block])
    return agent


def sent(rig):
    return rig.last.raw.decode()


def pointer_of_round(rig, number):
    return re.search(rf"(rc_\w+) .* in round {number}\b", rig.last.text)[1]


def recall(agent, **arguments):
    agent.rig.say(Say(calls=[call("recall_context", "r", **arguments)]), Say("Seen."))
    assert agent.ask().text == "Seen."


def test_an_agent_with_80_screenshots_folds_most_and_gets_one_back(rig, wire, cli):
    users_own = image(wire, png(0))
    agent = rig.start().agent(wire, stream=wire == "messages").user([users_own])
    look(agent, [image(wire, png(number)) for number in range(1, 81)]).step(Say("Done."))
    assert sum(png(number) in sent(rig) for number in range(1, 81)) < 30
    assert png(0) in sent(rig)
    assert png(7) not in sent(rig)

    recall(agent.user("What did the seventh show?"), id=pointer_of_round(rig, 7))
    answer = json.dumps(rig.last.body["input" if wire == "responses" else "messages"][-1])
    assert json.dumps(image(wire, png(7))) in answer
    assert [number for number in range(1, 81) if png(number) in answer] == [7]
    assert agent.row.detail.warnings == []
    [own_pointer] = re.findall(r"\[image 1280x800: (rc_\w+)\]", answer)
    assert png(7) in cli("recall", own_pointer, "--home", rig.home).stdout

    rig.start()
    agent.user("And now?").step(Say("The same."))
    assert png(7) in sent(rig)
    recall(agent.user("Once more."), id=own_pointer)
    assert sent(rig).count(png(7)) == 2


def test_screenshots_of_the_providers_computer_tool_fold_too(rig):
    agent = rig.start().agent("responses").user("Click on.")
    for number in range(1, 81):
        output = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{png(number)}"}
        agent.history += [
            {"type": "reasoning", "id": f"rs_{number}", "summary": []},
            {"type": "computer_call", "call_id": f"c{number}", "action": {"type": "click", "x": number, "y": 9}},
            {"type": "computer_call_output", "call_id": f"c{number}", "output": output},
        ]
        agent.fork().ask()
    kinds = [item.get("type") for item in rig.last.body["input"]]
    assert kinds.count("computer_call") == kinds.count("computer_call_output") == kinds.count("reasoning") < 30
    recall(agent, id=pointer_of_round(rig, 7))
    text, shown = rig.last.body["input"][-1]["output"]
    assert "action.x:\n7" in text["text"]
    assert shown == {"type": "input_image", "image_url": f"data:image/png;base64,{png(7)}"}


def pdf(pages, **fields):
    data = base64.b64encode(b"%PDF-1.4 /Type /Pages " + b"<< /Type /Page >>" * pages).decode()
    return {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}} | fields


@pytest.mark.parametrize(("pages", "comes_back"), [(2, True), (5, False)])
def test_a_document_comes_back_if_there_is_room(rig, pages, comes_back):
    agent = rig.start(budget=24_000, keep_rounds=2, extra_tokens=5_000).agent("messages").user("Read.")
    look(agent, [pdf(pages)]).read_files(10)
    recall(agent, id=pointer_of_round(rig, 1))
    answer = json.dumps(rig.last.body["messages"][-1])
    assert (json.dumps(pdf(pages)) in answer, NOT_ATTACHED in answer) == (comes_back, not comes_back)


@pytest.mark.parametrize(
    ("block", "stays"),
    [
        (pdf(1, citations={"enabled": True}), True),
        ({"type": "tool_reference", "tool_name": "read"}, True),
        ({"type": "hologram", "data": "x"}, True),
        ({"type": "browser_state", "tabs": [{"url": "https://example.test/basket"}]}, False),
    ],
)
def test_an_attachment_that_later_messages_may_depend_on_keeps_its_round(rig, block, stays):
    agent = rig.start(budget=16_000, keep_rounds=2).agent("messages").user("Read.")
    look(agent, [block]).read_files(8)
    assert rig.last.pointers
    assert (json.dumps(block) in json.dumps(rig.last.body)) == stays
    if not stays:
        recall(agent, query="basket")
        assert "example.test/basket" in json.dumps(rig.last.body["messages"][-1])
