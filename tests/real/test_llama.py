"""pi against a real llama.cpp server.

The model is too small to use tools, so the scripted provider plays the rounds that it inherits.
"""

import random
import subprocess
from itertools import pairwise
from pathlib import Path

import httpx
import pytest

from gateway.demo.answers import Say
from gateway.demo.provider import ScriptedProvider
from gateway.runtime.server import listen, running, url_of
from tests.real.desk import pi
from tests.real.install import BIN, MODEL
from tests.support.rig import call, eventually

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

WINDOW = 3_072
CHAT_WINDOW = 8_192
FILES = 8


@pytest.fixture(scope="module")
def llama(tmp_path_factory, request):
    window = getattr(request, "param", WINDOW)
    with listen("127.0.0.1", 0) as listener:
        url, port = url_of(listener), listener.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c {window} -np 1 -t 1 -ctk f32 -ctv f32 --temp 0 --offline --no-ui"
    template = ["--jinja", "--chat-template-file", Path(__file__).with_name("chat.jinja")]
    command = [(BIN / "llama-server").resolve(), "-m", MODEL, *template, *options.split()]
    environment = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

    def is_ready():
        assert server.poll() is None, Path(log.name).read_text(encoding="utf-8")
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (
        (tmp_path_factory.mktemp("llama") / "server.log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            eventually(is_ready, timeout_s=120)
            yield url
        finally:
            server.kill()


def read_some_files(asked):
    done = len(asked.results)
    return Say("All read.") if done == FILES else Say("", [call("read", f"call_{done}", path=f"{done}.txt")])


def test_pi_completes_turns_and_the_server_reuses_the_folded_prefix(desk, llama, wire):
    for number in range(FILES):
        (desk.work / f"{number}.txt").write_text(f"All is well in room {number} of the house.\n" * 45, encoding="utf-8")
    with running(ScriptedProvider(read_some_files)) as url:
        client = pi(desk, url, wire, reasoning=False, maxTokens=16)
        client.command += ["--tools", "read", "--system-prompt", "Be brief."]
        desk.run(client.turn("Read the files."), "--mode", "observe")
    scripted = len(desk.rows())

    prompts = ("Is all well?", "Which room is best?", "Thank you.")
    outputs = [desk.run(client.turn(prompt, first=False), "--upstream", f"{llama}/v1") for prompt in prompts]

    rows = desk.rows()[scripted:]
    assert [(row.format, row.status, row.window_tokens) for row in rows] == [(wire, "ok", WINDOW)] * len(prompts)
    assert all(row.output_tokens and not row.estimated and not row.detail.warnings for row in rows)
    assert "Resuming it needs the gateway" in outputs[-1]
    assert (rows[0].decision, rows[-1].decision) == ("fold", "carry")
    for before, after in pairwise(rows):
        if after.decision == "carry":
            assert after.detail.rounds[-1].usage.cache_read >= before.detail.rounds[-1].usage.input


@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("llama", [CHAT_WINDOW], indirect=True)
def test_the_server_reuses_most_of_each_prompt_of_a_chat_past_its_window(rig, llama):
    rng = random.Random(0)

    def subject():
        thing = rng.choice(["boat", "roof", "garden", "piano", "ladder", "bridge", "engine", "market", "harbour"])
        return f"the {thing} in {rng.choice(['London', 'Paris', 'Rome', 'Berlin', 'Madrid', 'Vienna', 'Dublin'])}"

    rig.start(upstream=f"{llama}/v1")
    messages, usages = [], []
    turns_to_overflow = CHAT_WINDOW // 50
    for turn in range(turns_to_overflow + 40):
        messages.append({"role": "user", "content": f"What do you know about {subject()}?"})
        if turn >= turns_to_overflow:
            answer = rig.post("chat", {"model": "local", "messages": messages, "max_tokens": 1}, timeout=600)
            usages.append(answer.raise_for_status().json()["usage"])
        facts = [f"People say that {subject()} is {rng.randint(2, 99)} years old." for _ in range(3)]
        messages.append({"role": "assistant", "content": " ".join(facts)})

    rows = rig.rows(at_least=40)
    assert {(row.decision, row.window_tokens) for row in rows} == {("select", CHAT_WINDOW)}
    sent = [usage["prompt_tokens"] for usage in usages]
    cached = [usage["prompt_tokens_details"]["cached_tokens"] for usage in usages]
    extended = [turn for turn, row in enumerate(rows) if "extended the last prompt" in row.detail.reasons[0]]
    print(f"The server reused {sum(cached):,} of {sum(sent):,} tokens; {len(extended)} prompts extended the last.")
    assert sum(cached) >= 0.6 * sum(sent)
    assert all(cached[turn] >= sent[turn - 1] for turn in extended)
