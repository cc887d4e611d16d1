"""Every example runs as its first lines say, against a gateway in front of the scripted provider."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.demo.answers import Say

EXAMPLES = Path(__file__).parents[1] / "examples"
RUNS = {
    "openai_sdk.py": (["scripted", "Say hello."], "Say hello."),
    "anthropic_sdk.py": (["scripted", "Say hello."], "Say hello."),
    "local_model.py": (["scripted"], "bicycle lock is 4711"),
    "library.py": ([], "The recalled text is exact: True"),
    "python_api.py": ([], "port 6543"),
    "capsule_handover.sh": (["scripted"], "Never change the files in vendor/"),
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.iterdir() if path.suffix in (".py", ".sh")))
def test_an_example_runs(rig, tmp_path, name):
    rig.start().say(lambda asked: Say(f"I was sent: {asked.text}"))
    arguments, expected = RUNS[name]
    environment = os.environ | {
        "OPENAI_BASE_URL": f"{rig.url}/v1",
        "ANTHROPIC_BASE_URL": rig.url,
        "OPENAI_API_KEY": "key",
        "ANTHROPIC_API_KEY": "key",
        "no_proxy": "127.0.0.1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = [sys.executable if name.endswith(".py") else "sh", EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path, env=environment, check=False)
    assert (done.returncode, expected in done.stdout) == (0, True), done.stderr
    assert all(asked.usage.input <= 2_000 for asked in rig.provider.requests)
