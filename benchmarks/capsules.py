"""How many labelled facts a capsule states, and how much CPU time compiling one takes.

python -m benchmarks.capsules FOLDER_OF_AGENT_TRANSCRIPTS [--labels FOLDER]

NAME.json among the labels is a list of facts about the transcript NAME.*, each with `evidence`: passages of the
conversation that state it. A text states a fact if it holds one of those verbatim.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from capsule.continuation import Capsule, compile_capsule
from capsule.extract import extract
from capsule.passages import Source
from capsule.records import Voice
from cortex.model.conversation import Conversation
from cortex.text.tokens import estimate_tokens
from gateway.transcripts import read_transcript

BUDGETS = (3_000, 8_000)


def newest_dialogue(source: Source, tokens: int) -> str:
    """What a person would paste in place of a capsule."""
    dialogue = "\n".join(passage.text for passage in source.spoken(Voice.USER, Voice.ASSISTANT))
    return dialogue[-tokens * len(dialogue) // estimate_tokens(dialogue) :]


def stated(facts: Sequence[dict[str, list[str]]], text: str) -> int:
    return sum(any(passage in text for passage in fact["evidence"]) for fact in facts)


def report_facts(transcripts: Path, labels: Path) -> None:
    labelled = []
    for path in sorted(labels.glob("*.json")):
        messages = read_transcript(next(transcripts.glob(f"{path.stem}.*"))).messages
        labelled.append((Source(messages), json.loads(path.read_text(encoding="utf-8"))))
    total = sum(len(facts) for _, facts in labelled)
    for budget in BUDGETS:
        in_capsules = in_dialogue = 0
        for source, facts in labelled:
            capsule = compile_capsule(extract(source), source, budget)
            in_capsules += stated(facts, capsule.prompt if isinstance(capsule, Capsule) else "")
            in_dialogue += stated(facts, newest_dialogue(source, budget))
        print(f"{budget:,} tokens, {total} facts: capsules state {in_capsules}, the newest dialogue {in_dialogue}")


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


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
            start = children_cpu_seconds()
            subprocess.run(command, check=True, capture_output=True, env=environment)
            times.append(children_cpu_seconds() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=Path, help="a folder of labelled facts about some of the transcripts")
    options = parser.parse_args()
    if options.labels:
        report_facts(options.folder, options.labels)
    conversations = [Conversation.of(read_transcript(path).messages) for path in sorted(options.folder.iterdir())]
    for tokens in (200_000, 2_000_000):
        print(f"{tokens:,} tokens: {compile_seconds(conversations, tokens):.2f} s of CPU")


if __name__ == "__main__":
    main()
