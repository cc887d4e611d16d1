"""How many of the names that a conversation goes on to use a capsule holds, and how long compiling one takes.

python -m benchmarks.capsules FOLDER_OF_AGENT_TRANSCRIPTS
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path

from cortex.text.names import names_in

from capsule.continuation import Capsule, compile_capsule
from capsule.extract import extract
from capsule.passages import Source
from cortex.model.conversation import Conversation, Message, Thinking, plain_text
from cortex.text.tokens import estimate_tokens
from gateway.transcripts import read_transcript

BUDGET_TOKENS = 3_000
FEWEST_REQUESTS = 40
NEXT_REPLIES = 20


def text_of(messages: Iterable[Message]) -> str:
    return "\n".join(plain_text(part) for each in messages for part in each.parts if not isinstance(part, Thinking))


def names_kept(conversation: Conversation, cut: float) -> tuple[int, int, int]:
    """Earlier names that the next replies use; those in the capsule; those in as many tokens from the end."""
    at = int(len(conversation.rounds) * cut)
    earlier = conversation.messages[: len(conversation.opening) + conversation.rounds[at - 1].end]
    replies = [message for round_ in conversation.rounds[at : at + NEXT_REPLIES] for message in round_.reply]
    history = text_of(earlier)
    needed = set(names_in(history)) & set(names_in(text_of(replies)))
    source = Source(earlier)
    capsule = compile_capsule(extract(source), source, BUDGET_TOKENS)
    held = names_in(capsule.prompt) if isinstance(capsule, Capsule) else []
    tail = history[-BUDGET_TOKENS * len(history) // estimate_tokens(history) :]
    return len(needed), len(needed.intersection(held)), len(needed.intersection(names_in(tail)))


def compile_seconds(conversations: Sequence[Conversation], tokens: int) -> float:
    """The whole command, start-up and archiving included, on conversations joined to the size asked for."""
    items: list[dict[str, object]] = []
    for message in cycle([message for conversation in conversations for message in conversation.messages]):
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in message.calls
        ]
        items += [{"role": "tool", "tool_call_id": each.call_id, "content": each.text} for each in message.results]
        if message.text or calls:
            items.append({"role": message.role, "content": message.text, "tool_calls": calls})
        if (tokens := tokens - message.tokens) <= 0:
            break
    times = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "conversation.json")
        path.write_text(json.dumps(items), encoding="utf-8")
        # An installed package has its bytecode, so the first run writes it and is not counted.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        for run in range(6):
            options = ["--budget", "8000", "--output", folder, "--home", str(Path(folder, f"home{run}"))]
            command = [sys.executable, "-m", "gateway", "capsule", "compile", str(path), *options]
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, env=environment)
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cut", type=float, default=0.7, help="the share of each conversation that the capsule sees")
    options = parser.parse_args()
    read = {path.name: Conversation.of(read_transcript(path).messages) for path in sorted(options.folder.iterdir())}
    rows = {name: names_kept(each, options.cut) for name, each in read.items() if len(each.rounds) >= FEWEST_REQUESTS}
    for name, (needed, held, _) in rows.items():
        print(f"{name:28} {held:4} of {needed:4} names")
    if needed := sum(row[0] for row in rows.values()):
        held, in_tail = (sum(row[column] for row in rows.values()) for column in (1, 2))
        print(f"{len(rows)} conversations, {needed} names: capsule {held / needed:.1%}, tail {in_tail / needed:.1%}")
    for tokens in (200_000, 2_000_000):
        print(f"{tokens:,} tokens: {compile_seconds(list(read.values()), tokens):.2f} s")


if __name__ == "__main__":
    main()
