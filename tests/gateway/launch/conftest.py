import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.gateway.launch.tunnel import tunnel_to
from tests.support.rig import hello

_FORMATS = {"completions": "chat", "messages": "messages", "responses": "responses"}
_CLIENT_VARIABLES = ("OPENAI", "ANTHROPIC", "CLAUDE", "_CLAUDE", "CODEX", "AIDER", "OPENCODE", "ENABLE_TOOL", "XDG")


class Launcher:
    """Runs stand-ins under the clients' names. Every HTTPS host leads to the scripted provider."""

    def __init__(self, cli, rig, folder, variables):
        self._cli, self._rig, self.user = cli, rig, folder / "user"
        self._bin = folder / "bin"
        self._bin.mkdir()
        self.variables = variables | {"HOME": str(self.user), "PATH": f"{self._bin}{os.pathsep}{os.environ['PATH']}"}

    def write(self, name, content):
        path = self.user / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")

    def install(self, name):
        source = Path(__file__).with_name("stand_in.py").read_text(encoding="utf-8")
        (self._bin / name).write_text(f"#!{sys.executable}\n{source}", encoding="utf-8")
        (self._bin / name).chmod(0o700)

    def attempt(self, name, *arguments, options=(), posts=(), **variables):
        """A post is a URL template, or that with its headers and perhaps its body."""
        self.install(name)
        requests = []
        for post in posts:
            url, headers, *body = (post, {"authorization": "Bearer own-key"}) if isinstance(post, str) else post
            requests.append([url, headers, body[0] if body else hello(_FORMATS[url.rpartition("/")[2]])])
        variables = self.variables | variables | {"STAND_IN_POSTS": json.dumps(requests)}
        return self._cli("run", *options, "--", name, *arguments, env=variables)

    def __call__(self, *arguments, **options):
        before = self._user_files()
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr
        assert self._user_files() == before
        return SimpleNamespace(**json.loads(done.stdout), stderr=done.stderr)

    def _user_files(self):
        return {path: path.read_bytes() for path in self.user.rglob("*") if path.is_file()}

    @property
    def reached(self):
        """Each request's host and path, with its bearer token."""
        return [
            (asked.target.removeprefix("http://"), asked.headers.get("authorization", "").removeprefix("Bearer "))
            for asked in self._rig.provider.requests
        ]


@pytest.fixture
def launch(cli, rig, tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("the stand-ins are scripts with a #! line")
    for name in list(os.environ):
        if name.startswith(_CLIENT_VARIABLES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with tunnel_to(rig.upstream, tmp_path) as variables:
        yield Launcher(cli, rig, tmp_path, variables)


@pytest.fixture
def capsule(tmp_path):
    from capsule.render import TITLE

    (tmp_path / "resume.md").write_text(f"{TITLE}\nWater the ferns.\n", encoding="utf-8")
    return (tmp_path / "resume.md").read_text(encoding="utf-8")
