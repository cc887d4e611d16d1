"""CHECK: its cost, and how often it objects to recorded replies.

    python -m benchmarks.check [DIR]

DIR holds conversations as gzipped JSON in the shape of a Chat Completions request. Timing needs no data.
"""

import argparse
import gzip
import json
import statistics
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cortex.check.inspection import Assignment, inspect
from cortex.check.live import check_reply
from cortex.model.conversation import Call, Conversation, Message, Role
from cortex.model.prompt import Prompt, Reply, Tool
from gateway.wire import WIRES

_STRING = {"type": "string"}
_EDIT = {"type": "object", "properties": {"old": _STRING, "new": _STRING}, "required": ["old", "new"]}
_SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string", "pattern": "^[^~]"}, "edits": {"type": "array", "items": _EDIT}},
    "required": ["path", "edits"],
    "additionalProperties": False,
}


def cpu_ms(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.3f} ms, 99th percentile {statistics.quantiles(times, n=100)[-1]:.3f} ms"


def timing() -> None:
    tools = tuple(Tool(f"tool_{number}", _SCHEMA) for number in range(40))
    prompt = Prompt("model", Conversation.of([]), tools)
    for edits, lines in ((1, 5), (10, 5), (1, 1_000), (100, 100)):
        text = 'print("a line of code", value)\n' * lines
        arguments = json.dumps({"path": "src/app.py", "edits": [{"old": text, "new": text}] * edits})
        work = partial(check_reply, prompt, Reply((Call("id", "tool_39", arguments),)), None, ())
        print(f"valid call of {len(arguments):,} bytes: {spread([cpu_ms(work) for _ in range(500)])}")
    paragraph = "Each crate holds 12 * 8 = 96 jars, as the task says.\n\n```python\njars = 12 * 8\n```\n\n"
    for count in (100, 1_000, 10_000):
        work_done = cpu_ms(partial(inspect, paragraph * count, Assignment("Count the jars.")))
        print(f"inspect {len(paragraph) * count:,} characters: {work_done:.0f} ms")


def recorded(folder: Path) -> None:
    wire, counts, times = WIRES["chat"], Counter[str](), []
    for path in sorted(folder.glob("*.json.gz")):
        record = json.loads(gzip.decompress(path.read_bytes()))
        tools = tuple(tool for definition in record.get("tools") or () for tool in wire.read_tools(definition))
        messages = [Message(role, tuple(parts)) for role, parts in map(wire.read_item, record["messages"])]
        task, conversation = "", None
        for at, message in enumerate(messages):
            # An agent without tool calls gets its observations as user messages, and those are not the task.
            if message.role is Role.USER and not (task and record.get("text_observations")):
                task = message.text
            if message.role is not Role.ASSISTANT:
                continue
            conversation = Conversation.of(messages[:at], conversation)
            work = partial(check_reply, Prompt("model", conversation, tools), Reply(message.parts), None, ())
            elapsed, checked = cpu_ms(work), work()
            counts.update(["replies", checked.verdict, *(f"defect {defect.kind}" for defect in checked.defects)])
            if message.calls:
                times.append(elapsed)
            elif message.text.strip():
                flaws = inspect(message.text, Assignment(task)).flaws()
                counts.update({"answers without calls": 1, "answers that inspect flags": int(bool(flaws))})
                for flaw in flaws:
                    print(f"{path.name}, message {at}: {flaw}")
    print(*(f"{name}: {count:,}" for name, count in counts.items()), sep="\n")
    print(f"defects in flight: {sum(count for name, count in counts.items() if name.startswith('defect'))}")
    if times[1:]:
        print(f"replies with calls, compiling schemas included: {spread(times)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    timing()
    if folder:
        recorded(folder)


if __name__ == "__main__":
    main()
