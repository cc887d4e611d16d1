"""Runs the commands of docs/guide.md, in order, and holds them to the output that it shows.

In that output a line of `...` stands for any lines. Words must be the same. Numbers may be off by a twentieth, so that
a better token estimate does not outdate the guide. What differs between runs, such as times, is not compared.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.gateway.setup.machine import free_port
from tests.support import story
from tests.support.logs import save
from tests.support.rig import eventually

GUIDE = Path(__file__).parents[1] / "docs" / "guide.md"
VARYING = re.compile(r"\b(?:rq|cv)_\w+|\d{4}-\d\d-\d\d(?:[T ][\d:]+Z?)?|\b\d\d:\d\d(?::\d\d)?|[\d.,]+ (?:ms|s)\b")
NUMBER = re.compile(r"(?<![\w.])\d[\d,]*(?:\.\d+)?")


def commands_in(text):
    """Each command of the `console` blocks, with the lines that are shown under it."""
    for block in re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            yield command, lines_of(shown)


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def is_same(shown, printed):
    shown, printed = VARYING.sub("*", shown), VARYING.sub("*", printed)
    if NUMBER.sub("0", shown) != NUMBER.sub("0", printed):
        return False
    numbers = [[float(number.replace(",", "")) for number in NUMBER.findall(line)] for line in (shown, printed)]
    return numbers[0] == pytest.approx(numbers[1], rel=0.05, abs=0.011)


def matches(shown, printed):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(matches(shown[1:], printed[skipped:]) for skipped in range(len(printed) + 1))
    return bool(printed) and is_same(shown[0], printed[0]) and matches(shown[1:], printed[1:])


class Newcomer:
    """A scratch account with Claude Code's logs and settings, whose provider is the scripted one."""

    def __init__(self, folder, rig, running):
        self.folder, self.rig, self.running = folder, rig, running
        self.project, self.settings = folder / "shop", folder / ".claude" / "settings.json"
        self.project.mkdir(parents=True)
        for name, size in ("webshop", 30), ("billing", 16), ("coupons", 3):
            save(folder / ".claude/projects" / name / f"{name}.jsonl", story.logged_work(name, story.MODULES[:size]))
        self.settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": rig.upstream}}, indent=2), encoding="utf-8")
        self.address = f"127.0.0.1:{free_port()}"
        self.environment = {
            "HOME": str(folder),
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.defpath}",
            "GATEWAY_PORT": self.address.partition(":")[2],
            "PYTHONUTF8": "1",
        }
        self.install("gateway", "from gateway.cli import main\nmain()")

    def install(self, name, source):
        program = self.folder / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!{sys.executable}\n{source}\n", encoding="utf-8")
        program.chmod(0o700)

    def run(self, command):
        if command == "gateway serve":
            return self._serve()
        if command == "claude":
            return self._work()
        if command.startswith("gateway handoff codex"):
            self.install("codex", "")
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        assert done.returncode == 0, f"$ {command}\n{done.stdout}"
        printed = done.stdout.replace(str(self.folder), "~").replace(self.address, "127.0.0.1:8788")
        return printed.replace(self.rig.upstream, "http://127.0.0.1:9000").replace(sys.executable, "python")

    def _serve(self):
        server = subprocess.Popen([self.folder / "bin" / "gateway", "serve"], env=self.environment)
        self.running.enter_context(server)
        self.running.callback(server.terminate)
        eventually(self._is_up)
        return ""

    def _is_up(self):
        try:
            return self.rig.http.get(f"http://{self.address}/healthz").is_success
        except httpx.TransportError:
            return False

    def _work(self):
        self.rig.url = json.loads(self.settings.read_text(encoding="utf-8"))["env"]["ANTHROPIC_BASE_URL"]
        assert self.address in self.rig.url
        story.work_through(self.rig, self.project)
        sent = len(self.rig.provider.requests)
        eventually(lambda: json.loads(self.run("gateway report --json"))["requests"] == sent)
        return ""


@pytest.mark.skipif(sys.platform != "linux", reason="the guide shows the paths of Linux")
def test_the_guide_shows_what_its_commands_print(tmp_path, rig):
    commands = list(commands_in(GUIDE.read_text(encoding="utf-8")))
    assert len(commands) > 10
    outdated = []
    with ExitStack() as running:
        newcomer = Newcomer(tmp_path / "you", rig, running)
        settings_before = newcomer.settings.read_bytes()
        for command, shown in commands:
            printed = newcomer.run(command)
            if not matches(shown, lines_of(printed)):
                outdated.append(f"$ {command}\n{printed}")
    if outdated:
        pytest.fail("docs/guide.md shows something else than this:\n\n" + "\n".join(outdated), pytrace=False)
    assert newcomer.settings.read_bytes() == settings_before


@pytest.mark.parametrize("printed", ["Saved 45% in 3 folds", "Lost 40% in 3 folds", "Saved 40% in 4 folds", ""])
def test_other_words_or_figures_do_not_pass_for_the_same(printed):
    shown = ["...", "Saved 40% in 3 folds"]
    assert matches(shown, ["Today", "Saved 41% in 3 folds"])
    assert not matches(shown, ["Today", printed])
