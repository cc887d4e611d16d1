import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

WRONG, RIGHT = "6 * 7 = 41\nTOTAL: 41", "6 * 7 = 42\nTOTAL: 42"
START = ("loop", "start", "--task", "task.md", "--contract", "contract.json", "--json")


class Upstream(ThreadingHTTPServer):
    """Gives `answers` in turn, each a text and the model that claims it. A None waits for `release`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.requests = [], []
        self.waiting, self.release = threading.Event(), threading.Event()
        self.options = ("--model", "m", "--upstream", f"http://127.0.0.1:{self.server_port}/v1")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if (answer := self.server.answers.pop(0)) is None:
            self.server.waiting.set()
            self.server.release.wait(60)
            return
        choice = {"message": {"role": "assistant", "content": answer[0]}, "finish_reason": "stop"}
        body = {"model": answer[1], "choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 100}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture(autouse=True)
def files(tmp_path):
    contract = json.dumps({"fields": [{"name": "TOTAL", "expected": 42}]})
    for name, text in {"task.md": "Six sevens?", "contract.json": contract, "wrong": WRONG, "right": RIGHT}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")


@pytest.fixture
def upstream():
    with Upstream() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


def outcome(done):
    report = json.loads(done.stdout)
    return report["status"], report["steps_used"], done.returncode


def test_a_loop_drafts_checks_and_repairs(cli, upstream):
    upstream.answers = [(WRONG, "m"), (RIGHT, "m")]
    report = json.loads(cli(*START, *upstream.options).stdout)
    assert (report["status"], report["verdict"], report["tokens_used"]) == ("done", "DETERMINISTICALLY VERIFIED", 800)
    assert Path(report["draft"]).read_text(encoding="utf-8") == RIGHT
    assert "42" not in str(upstream.requests[0]["messages"])
    assert "6 * 7 is 42, not 41" in str(upstream.requests[1]["messages"])


def test_a_loop_can_be_taken_a_step_at_a_time(cli):
    assert outcome(cli(*START, "--response-file", "wrong", "--response-file", "right", "--paused")) == ("open", 0, 0)
    assert outcome(cli("loop", "step", "--json")) == ("open", 1, 0)
    assert "not other" in cli("loop", "step", "--model", "other").stderr
    assert outcome(cli("loop", "step", "--json")) == ("done", 2, 0)


def test_a_worse_repair_never_replaces_the_best_draft(cli, tmp_path):
    (tmp_path / "worse").write_text("I give up.", encoding="utf-8")
    done = cli(*START, "--draft", "wrong", "--response-file", "worse", "--max-steps", "2")
    assert outcome(done) == ("out of steps", 2, 1)
    assert Path(json.loads(done.stdout)["draft"]).read_text(encoding="utf-8") == WRONG


def test_no_call_is_made_that_the_token_budget_cannot_pay(cli, upstream):
    upstream.answers = [(WRONG, "m")]
    assert outcome(cli(*START, *upstream.options, "--max-tokens", "500")) == ("out of tokens", 1, 1)
    assert upstream.requests[0]["max_tokens"] < 500


def test_a_killed_loop_resumes_from_its_checkpoint(cli, upstream, tmp_path):
    upstream.answers = [(WRONG, "m"), None, (RIGHT, "m")]
    with subprocess.Popen([sys.executable, "-m", "gateway", *START, *upstream.options], cwd=tmp_path) as running:
        try:
            assert upstream.waiting.wait(60)
            assert "another process" in cli("loop", "resume").stderr
        finally:
            running.kill()
    (tmp_path / "task.md").unlink()
    done = cli("loop", "resume", "--json")
    assert outcome(done) == ("done", 2, 0)
    assert upstream.requests[1]["messages"] == upstream.requests[2]["messages"]
    assert json.loads(done.stdout)["tokens_used"] > 800


def test_another_snapshot_of_the_model_ends_the_loop(cli, upstream):
    upstream.answers = [(WRONG, "m-2025-01-01"), (RIGHT, "m-2026-01-01")]
    done = cli(*START, *upstream.options)
    assert outcome(done) == ("model changed", 2, 1)
    assert json.loads(done.stdout)["verdict"] == "FAILED"


def test_another_model_halts_the_loop_and_its_answer_is_not_used(cli, upstream):
    upstream.answers = [(RIGHT, "other")]
    done = cli(*START, *upstream.options, "--json")
    assert outcome(done) == ("model changed", 0, 1)
    report = json.loads(done.stdout)
    assert report["draft"] is None
    assert "other answered" in report["error"]
    assert outcome(cli("loop", "resume", "--json")) == ("model changed", 0, 1)


def test_an_outage_leaves_the_loop_open(cli):
    assert cli(*START, "--command", "exit 9").returncode == 1
    assert outcome(cli("loop", "status", "--json")) == ("open", 0, 0)


def test_a_stopped_loop_calls_nothing(cli):
    cli(*START, "--command", "exit 9", "--paused")
    assert outcome(cli("loop", "stop", "--json")) == ("stopped", 0, 0)
    assert outcome(cli("loop", "resume", "--json")) == ("stopped", 0, 1)
