"""Recall's search on large histories, beside one pass of SHA-256 over the same text.

    python -m benchmarks.search

The text is Python's own library as an agent reads it, a file to a round or all of it as one result.
"""

import json
import statistics
import sysconfig
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from archive.pointer import sha256
from cortex.model.conversation import Call, Conversation, Message, Result, Role, Text
from cortex.model.plan import State
from cortex.model.prompt import Options, Prompt, Tool
from cortex.recall.answers import PAGE_TOKENS
from cortex.recall.folded import FoldedTexts
from cortex.recall.search import search
from cortex.routing.route import ModelContext
from cortex.routing.router import route
from cortex.settings.tuning import Tuning

QUERIES = ("timeout error socket", "why does the parser reject an empty header", "encode_base64", "retry on failure")
LINES_PER_READ = 120


def library_reads(size: int) -> Iterator[tuple[str, str]]:
    for path in cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))):
        lines = [f"{number:6}→{line}" for number, line in enumerate(path.read_text("utf-8").split("\n"), 1)]
        for start in range(0, len(lines), LINES_PER_READ):
            text = "\n".join(lines[start : start + LINES_PER_READ])
            yield path.name, text
            if (size := size - len(text)) <= 0:
                return


def _measure(label: str, reads: list[tuple[str, str]]) -> None:
    messages = [Message(Role.USER, (Text("Read it all."),))]
    for number, (name, text) in enumerate(reads):
        call = Call(f"call_{number}", "read", json.dumps({"path": name}))
        messages += [Message(Role.ASSISTANT, (call,)), Message(Role.TOOL, (Result(call.id, text),))]
    prompt = Prompt("model", Conversation.of(messages), (Tool("read"),), Options())
    draft = route(prompt, State(), ModelContext(window=200_000), Tuning()).draft

    began = time.process_time()
    for _, text in reads:
        sha256(text)
    one_pass = (time.process_time() - began) * 1000
    milliseconds = []
    for query in QUERIES:
        began = time.process_time()
        search(query, FoldedTexts(draft).corpus({}), PAGE_TOKENS)
        milliseconds.append((time.process_time() - began) * 1000)
    first, later = milliseconds[0], statistics.median(milliseconds[1:])
    print(f"{label}: first search {first:.0f} ms of CPU, later ones {later:.0f} ms or {later / one_pass:.0f} passes")


def main() -> None:
    for megabytes in (0.2, 2, 20):
        reads = list(library_reads(int(megabytes * 1e6)))
        _measure(f"{megabytes} MB in {len(reads):,} rounds", reads)
    _measure("28 MB in one result", [("all.py", "\n".join(text for _, text in library_reads(28_000_000)))])


if __name__ == "__main__":
    main()
