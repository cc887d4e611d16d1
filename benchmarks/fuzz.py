"""Feed the parsers spoiled input for a bounded time. A fault is any failure other than the parser's own refusal.

python -m benchmarks.fuzz replies|requests|transcripts|capsules|mending [--seconds 60] [--seed 0] [--samples FOLDER]
"""

import argparse
import io
import itertools
import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

import httpx

from benchmarks.spoiling import READ, SAYS, conversation, spoil_bytes, spoil_json, spoil_text
from capsule import continuation
from capsule.extract import extract
from capsule.passages import Source
from capsule.pcsf import syntax, transform
from capsule.pcsf.create import create
from capsule.records import CapsuleError
from capsule.render import pcsf_prompt
from cortex.check import jsontext
from cortex.check.live import check_reply
from cortex.check.patterns import Unmeasurable
from cortex.model.conversation import Call, Text
from cortex.model.prompt import Reply, Usage
from gateway.demo.answers import BODIES, Answer, frames
from gateway.errors import InputError
from gateway.logs import configure_logs, describe
from gateway.proxy.client import Receive, Scope, Send
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from gateway.transcripts import read_transcripts
from gateway.wire import WIRES, sse
from gateway.wire.jsonio import dumps
from gateway.wire.request import Request

Trial = Callable[[Random], None]

_LOGGED_FAULT = re.compile(r"\w+ at \w+\.py:\d+")
_exact = json.JSONDecoder(parse_int=Decimal, parse_float=Decimal).decode


class Fault(Exception):
    """One that the gateway survived and logged."""


def _reply(chance: Random, name: str, stream: bool, spoiled: bool) -> bytes:
    answer = Answer(chance.choice(SAYS), "1", "scripted", Usage(9_000, 10, 0, 9), "signature")
    if not stream:
        body = BODIES[name](answer)
        return spoil_json(chance, body) if spoiled else dumps(body)
    sent = frames(name, answer, {"stream_options": {"include_usage": True}})
    for _ in range(chance.randint(1, 2) * spoiled):
        at, kind = chance.randrange(len(sent)), chance.random()
        if kind < 0.8:
            sent[at] = b"data: %s\n\n" % spoil_json(chance, sse.payload(sent[at]))
        else:
            sent[at] = chance.choice([b"", chance.choice(sent), spoil_bytes(chance, sent[at])])
    return b"".join(sent)


@contextmanager
def _proxied(folder: Path, spoils_replies: bool) -> Iterator[Trial]:
    queue: list[tuple[bytes, bytes]] = []

    async def upstream(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            while (await receive()).get("more_body"):
                pass
            kind, body = queue.pop() if queue and scope["method"] == "POST" else (b"application/json", b"{}")
            await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
            await send({"type": "http.response.body", "body": body})

    def trial(chance: Random) -> None:
        name, stream = chance.choice(list(WIRES)), chance.random() < 0.7
        kind = b"text/event-stream" if stream else b"application/json"
        queue[:] = [(kind, _reply(chance, name, stream, spoils_replies and chance.random() < 0.8)) for _ in range(3)]
        request = conversation(name, chance.choice([0, 1, 5])) | {"stream": stream}
        body = dumps(request) if spoils_replies else spoil_json(chance, request)
        mode = "observe" if chance.random() < 0.2 else "intervene"
        http.post(f"{url}/v1{WIRES[name].path}", content=body, headers={"x-gateway-mode": mode})
        logged = log.getvalue()
        log.truncate(log.seek(0))
        if fault := _LOGGED_FAULT.search(logged):
            raise Fault(fault[0])

    configure_logs("warning", log := io.StringIO())
    with running(upstream) as base, httpx.Client(trust_env=False, timeout=20) as http:
        flags = {"upstream": f"{base}/v1", "budget": 2_000, "keep_rounds": 1}
        with running(App(Services(folder / "home", flags))) as url:
            yield trial
    configure_logs("info")


@contextmanager
def _transcripts(folder: Path, samples: Sequence[Path]) -> Iterator[Trial]:
    documents: list[list[Any]] = [[conversation(name, 2)] for name in WIRES]
    for sample in samples:
        with suppress(ValueError):
            text = sample.read_text(encoding="utf-8")
            documents.append(
                [json.loads(it) for it in (text.split("\n")[:40] if sample.suffix == ".jsonl" else [text]) if it]
            )

    def trial(chance: Random) -> None:
        values = chance.choice(documents)
        at = chance.randrange(len(values))
        lines = [spoil_json(chance, value) if number == at else dumps(value) for number, value in enumerate(values)]
        (path := folder / "log.jsonl").write_bytes(b"\n".join(lines))
        with suppress(InputError, CapsuleError):
            for transcript in read_transcripts(path):
                extract(Source(transcript.messages, True), None)

    yield trial


@contextmanager
def _capsules() -> Iterator[Trial]:
    source = Source(Request(WIRES["chat"], dumps(conversation("chat", 4))).prompt.conversation.messages, True)
    state = extract(source, None)
    whole, (small, _) = json.loads(dumps(continuation.compile_capsule(state, source, 3_000))), create(state)

    def trial(chance: Random) -> None:
        with suppress(CapsuleError):
            continuation.parse(spoil_json(chance, whole).decode(errors="replace")).sealed()
        syntax.check(text := spoil_text(chance, str(chance.choice([small, transform.stamp(small)]))))
        with suppress(CapsuleError):
            parsed = syntax.parse(text)
            assert syntax.parse(str(parsed)) == parsed
            pcsf_prompt(str(transform.stamp(transform.stitch(small, parsed)[0])))

    yield trial


@contextmanager
def _mending() -> Iterator[Trial]:
    prompt = Request(WIRES["chat"], dumps(conversation("chat", 1))).prompt
    texts = [say.text for say in SAYS] + [call.arguments for say in SAYS for call in say.calls]

    def trial(chance: Random) -> None:
        text = spoil_text(chance, chance.choice(texts))
        with suppress(jsontext.JsonError, Unmeasurable):
            rewritten = _exact(jsontext.write(jsontext.read_loose(text)))
            jsontext.read_strict(text)
            assert rewritten == _exact(text)  # Valid JSON keeps its value.
        for part in (Text(text), Call("call_1", READ, text)):
            mended = check_reply(prompt, Reply((part,)), None, ()).mended
            assert not mended or all(isinstance(call.value, dict) for call in mended.calls if call and call != part)

    yield trial


TARGETS = ("replies", "requests", "transcripts", "capsules", "mending")


def fuzz(folder: Path, target: str, seeds: Iterator[int], samples: Sequence[Path] = ()) -> dict[str, Any]:
    """Each kind of fault, with its count and the first seed that shows it."""
    trials = (
        _proxied(folder, target == "replies")
        if target in ("replies", "requests")
        else _transcripts(folder, samples)
        if target == "transcripts"
        else {"capsules": _capsules, "mending": _mending}[target]()
    )
    counts, first, tried = Counter[str](), dict[str, int](), 0
    with trials as trial:
        for seed in seeds:
            tried += 1
            try:
                trial(Random(seed))
            except Exception as error:
                counts[kind := str(error) if isinstance(error, Fault) else describe(error)] += 1
                first.setdefault(kind, seed)
    return {"inputs": tried, "faults": {kind: {"count": counts[kind], "seed": first[kind]} for kind in counts}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=Path, help="A folder of transcripts to start from.")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(options.seed))
    samples = sorted(options.samples.rglob("*.json*")) if options.samples else []
    with tempfile.TemporaryDirectory() as folder:
        found = fuzz(Path(folder), options.target, seeds, samples)
    print(json.dumps(found))
    raise SystemExit(bool(found["faults"]))


if __name__ == "__main__":
    main()
