"""Selection: speed, scaling, evidence kept and task facts.

    python -m benchmarks.selection [--chats DIR] [--tasks DIR]

A chat is gzipped JSON in LoCoMo's shape: `messages` (id, role, content) and `questions` (question, answer, evidence).
A task is a folder with task.md, context.txt, budget.txt and expected.json. Scaling needs no data.
"""

import argparse
import contextlib
import gzip
import json
import random
import re
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import accumulate, cycle
from pathlib import Path

import psutil

from cortex.model.conversation import Message, Role, Text
from cortex.model.view import Edited
from cortex.selection import Refused, select_chat
from cortex.selection.cues import MARKER
from cortex.text.tokens import estimate_tokens
from gateway.context import Source, optimize
from gateway.files import read_text


def evidence_kept(folder: Path, budget: int) -> None:
    """A question counts only if every message labelled as its evidence arrives whole."""
    hits: list[bool] = []
    for path in sorted(folder.glob("*.json.gz")):
        chat = json.loads(gzip.decompress(path.read_bytes()))
        by_id = {message["id"]: message["content"].strip() for message in chat["messages"]}
        history = [Message(Role(message["role"]), (Text(message["content"]),)) for message in chat["messages"]]
        kept, milliseconds = [], []
        for asked in chat["questions"]:
            evidence = [by_id[key] for key in asked["evidence"] if key in by_id]
            if asked["answer"] is None or not evidence:
                continue
            began = time.process_time()
            chosen = select_chat([*history, Message(Role.USER, (Text(asked["question"]),))], budget)
            milliseconds.append((time.process_time() - began) * 1000)
            entries = () if isinstance(chosen, Refused) else chosen.entries
            sent = "\n".join(entry.texts[0] if isinstance(entry, Edited) else entry.text for entry in entries)
            kept.append(all(text in sent for text in evidence))
        first, median = milliseconds[0], statistics.median(milliseconds)
        print(
            f"{path.name}: {sum(message.tokens for message in history):,} tokens, evidence kept "
            f"{statistics.mean(kept):.3f}, first {first:.0f} ms, median {median:.1f} ms"
        )
        hits += kept
    print(f"evidence kept: {statistics.mean(hits):.3f} of {len(hits)} questions at {budget:,} tokens\n")


def _ongoing_chat(path: Path, budget: int, keeps_cut: bool) -> Iterator[tuple[int, int, bool]]:
    """Forty questions in a row. For each: the characters reused and sent, and whether its evidence came."""
    chat, rng = json.loads(gzip.decompress(path.read_bytes())), random.Random(0)
    by_id = {message["id"]: message["content"].strip() for message in chat["messages"]}
    history = [Message(Role(message["role"]), (Text(message["content"]),)) for message in chat["messages"]]
    usable = [asked for asked in chat["questions"] if asked["answer"] is not None and by_id.keys() & asked["evidence"]]
    cut, previous = None, ""
    for asked in rng.sample(usable, 40):
        history.append(Message(Role.USER, (Text(asked["question"]),)))
        chosen = select_chat(history, budget, earlier=cut if keeps_cut else None)
        assert not isinstance(chosen, Refused)
        sent = "\n".join(entry.texts[0] if isinstance(entry, Edited) else entry.text for entry in chosen.entries)
        has_evidence = all(by_id[key] in sent for key in asked["evidence"] if key in by_id)
        yield len(previous) if sent.startswith(previous) else 0, len(sent), has_evidence
        cut, previous = chosen.cut, sent
        history.append(Message(Role.ASSISTANT, (Text("This stands for an answer of some length. " * 20),)))


def prompts_extended(folder: Path, budget: int) -> None:
    for label, keeps_cut in (("with rare cuts", True), ("cut afresh each time", False)):
        turns = [turn for path in sorted(folder.glob("*.json.gz")) for turn in _ongoing_chat(path, budget, keeps_cut)]
        reused, sent, found = map(sum, zip(*turns, strict=True))
        print(f"{label}, at {budget:,} tokens: {reused / sent:.2f} reused, evidence kept {found / len(turns):.3f}")
    print()


def task_facts(folder: Path) -> None:
    for task in sorted(path.parent for path in folder.glob("*/context.txt")):
        text, expected = read_text(task / "context.txt"), json.loads(read_text(task / "expected.json"))
        facts = [*expected.get("must_contain", ()), *expected.get("field_values", {}).values()]
        if not all(fact in text for fact in facts):  # A derived answer needs the constraints that it comes from.
            facts = re.findall(r"(?m)^CONSTRAINT.*?: (.*)", text)
        unlabelled = re.sub(r"(?m)^Digression [\w-]+: ", "", text)
        forms = {
            "as shipped": text,
            "unmarked": re.sub(rf"(?m)^{MARKER.pattern} ", "", unlabelled),
            "unmarked, a paragraph each": re.sub(rf"(?m)^{MARKER.pattern} ", "\n", unlabelled),
        }
        results = []
        for form, context in forms.items():
            budget = int(read_text(task / "budget.txt"))
            done = optimize(read_text(task / "task.md"), [Source.of_text("context.txt", context)], budget)
            if isinstance(packet := done.result, Refused):
                results.append(f"{form}: refused")
            else:
                found = sum(fact in packet.text for fact in facts)
                results.append(f"{form}: {found}/{len(facts)} in {packet.tokens}/{done.source_tokens} tokens")
        print(f"{task.name} (budget {budget}): {'; '.join(results)}")
    print()


def _paragraphs(tokens: int) -> list[str]:
    """Made-up words with the frequencies of real ones: Zipf's law over 50,000."""
    rng = random.Random(tokens)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(50_000)]
    weights = list(accumulate(1 / place for place in range(1, len(words) + 1)))
    paragraphs = []
    while tokens > 0:
        sentences = [rng.choices(words, cum_weights=weights, k=rng.randint(6, 20)) for _ in range(rng.randint(1, 8))]
        paragraphs.append(" ".join(" ".join(sentence).capitalize() + "." for sentence in sentences))
        tokens -= estimate_tokens(paragraphs[-1])
    return paragraphs


def _as_chat(paragraphs: list[str]) -> str:
    """A sentence to a message, which is the most chunks that a text can make."""
    sentences = (sentence for paragraph in paragraphs for sentence in paragraph.split(". "))
    turns = zip(cycle(("user", "assistant")), sentences)
    return "".join(json.dumps({"role": role, "content": text}) + "\n" for role, text in turns)


def scaling(sizes: list[int], as_chat: bool = False) -> None:
    """The whole command, start-up and manifest included."""
    for tokens in sizes:
        paragraphs = _paragraphs(tokens)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "task.md").write_text(paragraphs[len(paragraphs) // 2], encoding="utf-8")
            name, text = ("chat.jsonl", _as_chat(paragraphs)) if as_chat else ("prose.txt", "\n\n".join(paragraphs))
            Path(folder, name).write_text(text, encoding="utf-8")
            options = ["--task", "task.md", "--context", name, "--budget", "8000", "--output", "out"]
            command = [sys.executable, "-m", "gateway", "context", "optimize", *options]
            began, peak, cpu = time.perf_counter(), 0, 0.0
            with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
                    time.sleep(0.005)
            if process.returncode:
                raise SystemExit(f"the command exited with {process.returncode}")
            seconds = time.perf_counter() - began
            print(f"{tokens:>10,} tokens in {name}: {seconds:.2f} s, {cpu:.2f} s CPU, {peak / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--chats", type=Path, metavar="DIR")
    parser.add_argument("--tasks", type=Path, metavar="DIR")
    parser.add_argument("--budget", type=int, default=3700, help="for the chats")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100_000, 1_000_000, 10_000_000], metavar="TOKENS")
    options = parser.parse_args()
    if options.chats:
        evidence_kept(options.chats, options.budget)
        prompts_extended(options.chats, budget=6_900)  # What an 8k window leaves beside the answer.
    if options.tasks:
        task_facts(options.tasks)
    scaling(options.sizes)
    scaling(options.sizes[:2], as_chat=True)


if __name__ == "__main__":
    main()
