"""What a person sees in a real client when their key has reached its cap."""

import subprocess

import pytest

from gateway.storage.databases import databases_of
from gateway.storage.keys import KeyLimits, create_key
from tests.real.desk import claude, codex

pytestmark = pytest.mark.real


@pytest.mark.parametrize(("set_up", "model"), [(claude, "claude-sonnet-5"), (codex, "gpt-5")], ids=["claude", "codex"])
def test_a_client_shows_a_reached_cap_and_does_not_retry(desk, rig, monkeypatch, set_up, model):
    monkeypatch.setenv("PROVIDER_KEY", "provider-key")
    key = create_key(databases_of(rig.home).keys, "alice", KeyLimits(monthly_usd=0))
    rig.start(upstream_key_env="PROVIDER_KEY")
    command = set_up(desk, rig.url, model).turn("Hello")
    environment = desk.environment | {"ANTHROPIC_API_KEY": key, "OWN_KEY": key}
    done = subprocess.run(
        command, cwd=desk.work, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert "monthly cap of $0.00" in done.stdout + done.stderr
    rig.start()
    assert ["monthly cap reached" in row.detail.reasons for row in rig.rows()].count(True) == 1
