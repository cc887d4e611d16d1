import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

FILLER = [f"The gate of paddock {n} was oiled and painted, and then paddock {n} was mown again." for n in range(150)]
FACT = "and the locker, as ever, still opens with 4711, as it has done for ever so long"
FILES = ("--task", "task.md", "--context", "notes.md", "--output", "out")
CHECKS = ("--contract", "contract.json", "--expected", "expected.json")


@pytest.fixture(autouse=True)
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")

    write("task.md", "What opens the locker?")
    write("notes.md", "\n\n".join([*FILLER[:70], FACT, *FILLER[70:]]))
    write("contract.json", {"required_output_fields": [{"name": "CODE"}]})
    write("expected.json", {"field_values": {"CODE": "4711"}})
    write("right.txt", "CODE: 4711")
    write("wrong.txt", "CODE: 1")
    write("recall.txt", "RECALL: locker")
    write("model.py", "import sys\nprint('CODE: 4711' if b'4711' in sys.stdin.buffer.read() else 'CODE: none')")
    return write


@pytest.fixture
def read(tmp_path):
    return lambda name: (tmp_path / "out" / name).read_text(encoding="utf-8")


def answers(*names):
    return [word for name in names for word in ("--response-file", f"{name}.txt")]


@pytest.mark.parametrize("is_repository", [False, True])
def test_a_folder_stands_for_its_text_files_and_the_question_may_be_inline(cli, read, write, tmp_path, is_repository):
    (tmp_path / "src/node_modules").mkdir(parents=True)
    for name in ("src/.env", "src/node_modules/index.js", "src/ignored.txt"):
        write(name, f"The locker opens with what {name} says.")
    write("src/broken.json", '{"locker": ')
    write(".gitignore", "ignored.txt")
    (tmp_path / "src/logo.png").write_bytes(b"\x89PNG\0")
    if is_repository:
        subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    command = ("context", "optimize", "--question", "What opens the locker?", "--context", ".", "--output", "out")
    done = cli(*command, "--budget", 100_000)
    assert (done.returncode, "src/logo.png" in done.stderr) == (0, True)
    packet = read("packet.md")
    assert FACT in packet and "src/broken.json" in packet
    assert ".env" not in packet and "node_modules" not in packet
    assert ("src/ignored.txt" in packet) is not is_repository
    cli(*command, "--budget", 100_000)
    assert read("packet.md") == packet
    assert "either --task FILE or --question" in cli(*command, "--budget", 99, "--task", "task.md").stderr


def test_optimize_is_deterministic_and_explains_every_chunk(cli, read, write):
    write("chat.json", [{"role": "user", "content": "A lone \ud800"}, {"role": "assistant", "content": "Hello"}])
    outputs = set()
    for seed in "12":
        done = cli("context", "optimize", *FILES, "chat.json", "--budget", 300, env={"PYTHONHASHSEED": seed})
        assert done.returncode == 0, done.stderr
        outputs.add((read("packet.md"), read("selection-manifest.json")))
    [(packet, manifest)] = outputs
    manifest = json.loads(manifest)
    assert FACT in packet
    assert manifest["packet_tokens"] <= 300
    assert len(manifest["chunks"]) == sum(manifest["dispositions"].values()) == 153
    for chunk in manifest["chunks"]:
        assert chunk["reason"]
        assert chunk["score"] == pytest.approx(sum(chunk["parts"].values()), abs=0.01)


def test_a_refusal_exits_3_and_leaves_no_stale_packet(cli, read, write, tmp_path):
    rules = "\n".join(f"CONSTRAINT: Keep gate {n} shut." for n in range(99))
    write("script.py", rules)
    assert cli("context", "optimize", *FILES, "script.py", "--budget", 300).returncode == 0
    write("notes.md", rules)
    done = cli("context", "optimize", *FILES, "--budget", 300)
    assert (done.returncode, done.stdout[:20]) == (3, "OPTIMIZATION REFUSED")
    assert json.loads(read("selection-manifest.json"))["status"] == "REFUSED"
    assert not (tmp_path / "out/packet.md").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimize", "--budget", 99, "missing.md"], "missing.md"),
        (["optimize", "--budget", 99, "out/packet.md"], "would be overwritten"),
        (["run", "--budget", 99], "name a model"),
        (["evaluate", "--budgets", "2,000", *answers("right")], "--budgets takes"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    done = cli("context", *arguments, *FILES)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("options", "outcome", "stages", "exit_code", "saves"),
    [
        (answers("right"), "OPTIMIZED", "o", 0, True),
        (answers("wrong", "right"), "EXPANDED", "oe", 0, True),
        (answers("wrong", "wrong", "wrong", "right"), "FALLBACK", "oeef", 0, False),
        (answers("wrong"), "FAILED", "oeef", 1, False),
        ([*answers("wrong"), "--no-fallback"], "FULL_CONTEXT_REQUIRED", "oee", 3, False),
        ([*answers("wrong"), "--max-prompt-tokens", 310], "FULL_CONTEXT_REQUIRED", "o", 3, False),
        ([*answers("right"), "--budget", 5], "FALLBACK", "f", 0, False),
    ],
)
def test_run_expands_then_falls_back(cli, tmp_path, options, outcome, stages, exit_code, saves):
    done = cli("context", "run", *FILES, *CHECKS, "--budget", 300, *options, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["outcome"]) == (exit_code, outcome)
    assert "".join(attempt["stage"][0] for attempt in report["attempts"]) == stages
    assert (report["tokens"]["net_saved"] > 0) is saves
    assert (tmp_path / "out/response.md").exists() is (exit_code == 0)


def test_a_recall_line_brings_in_its_words_and_an_unchecked_answer_is_unmeasured(cli, read, write):
    write("task.md", "Which paddock gate was oiled?")
    assert cli("context", "run", *FILES, "--budget", 300, *answers("recall", "right")).returncode == 0
    report = json.loads(read("run.json"))
    assert (report["outcome"], report["verdict"]) == ("EXPANDED", "UNMEASURED")
    assert FACT not in read("packet.md")
    assert 70 in report["attempts"][1]["added_chunks"]


@pytest.mark.parametrize(
    ("options", "verdict", "exit_code"),
    [
        ([*CHECKS, "--command", f'"{sys.executable}" model.py'], "MAINTAINED", 0),
        ([*CHECKS, *answers("right", "wrong")], "REGRESSED", 1),
        ([*CHECKS, *answers("right", "wrong", "right"), "--max-expansions", 0], "SAFE_FALLBACK", 0),
        ([*CHECKS, *answers("right"), "--budgets", "300,99999"], "NO_SAVING", 0),
        (answers("right"), "UNMEASURED", 0),
    ],
)
def test_evaluate_gives_the_worst_budgets_verdict(cli, read, options, verdict, exit_code):
    done = cli("context", "evaluate", *FILES, "--budgets", "300,600", *options)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (exit_code, f"Verdict: {verdict}")
    tokens = json.loads(read("evaluation.json"))["runs"][0]["tokens"]
    assert tokens["baseline"] == tokens["source"] > tokens["optimized"] > 0


@pytest.fixture
def upstream():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            choice = {"index": 0, "message": {"role": "assistant", "content": "CODE: 4711"}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 321, "completion_tokens": 4}
            body = json.dumps({"model": "small-2025-01-31", "choices": [choice], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_a_dated_alias_is_recorded_and_a_substitution_stops_the_run(cli, read, upstream):
    arguments = ["context", "run", *FILES, *CHECKS, "--budget", 300, "--upstream", upstream, "--model"]
    assert cli(*arguments, "small").returncode == 0
    report = json.loads(read("run.json"))
    assert (report["requested_model"], report["resolved_model"]) == ("small", "small-2025-01-31")
    assert report["tokens"]["optimized"] == 321
    done = cli(*arguments, "large")
    assert (done.returncode, json.loads(read("run.json"))["outcome"]) == (1, "STOPPED")
    assert "small-2025-01-31 answered" in done.stderr


def test_a_clients_long_system_text_does_not_refuse_its_log(cli, write, tmp_path):
    meta = {"type": "session_meta", "payload": {"base_instructions": {"text": "\n\n".join(FILLER)}}}
    said = {"type": "response_item", "payload": {"type": "message", "role": "user", "content": FACT}}
    write("log.jsonl", f"{json.dumps(meta)}\n{json.dumps(said)}\n")
    done = cli("context", "optimize", "--task", "task.md", "--context", "log.jsonl", "--budget", 300, "--output", "out")
    assert done.returncode == 0
    assert FACT in (tmp_path / "out" / "packet.md").read_text(encoding="utf-8")
