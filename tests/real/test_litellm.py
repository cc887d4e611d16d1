"""The gateway in front of LiteLLM's proxy, which routes to the scripted provider."""

import json
import subprocess
from contextlib import closing

import httpx
import pytest

from archive.pointer import pointer_to
from gateway.demo.answers import Say
from gateway.storage.databases import databases_of
from gateway.storage.keys import KeyLimits, create_key
from tests.real.install import BIN
from tests.support.postgres import free_port
from tests.support.rig import Rig, call, eventually, file_text, hello

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

MASTER_KEY = "sk-only-the-gateway-knows-this"
# Each of these keeps LiteLLM from fetching a file at its start.
LOCAL_FILES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


def routes(provider_url):
    models = {
        "team-gpt": {"model": "openai/gpt-4.1", "api_base": f"{provider_url}/v1"},
        "team-claude": {"model": "anthropic/claude-sonnet-4-5", "api_base": provider_url},
        "team-down": {
            "model": "openai/gpt-4.1",
            "api_base": f"{provider_url}/v1",
            "mock_response": "litellm.RateLimitError",
        },
    }
    return {
        "model_list": [
            {"model_name": name, "litellm_params": route | {"api_key": "provider-key"}}
            for name, route in models.items()
        ],
        "router_settings": {"num_retries": 0, "fallbacks": [{"team-down": ["team-gpt"]}]},
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": MASTER_KEY},
    }


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """A rig whose upstream is LiteLLM."""
    folder, port = tmp_path_factory.mktemp("litellm"), free_port()
    url = f"http://127.0.0.1:{port}"
    command = [BIN / "litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    environment = {"HOME": str(folder), "LITELLM_MODE": "PRODUCTION"}
    environment |= {f"LITELLM_LOCAL_{name}": "True" for name in LOCAL_FILES}

    def is_ready():
        assert server.poll() is None, (folder / "log").read_text(encoding="utf-8")
        try:
            return rig.http.get(f"{url}/health/liveliness").is_success
        except httpx.TransportError:
            return False

    with closing(Rig(folder / "home")) as rig, (folder / "log").open("wb") as log:
        (folder / "config.yaml").write_text(json.dumps(routes(rig.upstream)), encoding="utf-8")
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server:
            try:
                eventually(is_ready, timeout_s=600)
                rig.upstream = url
                yield rig
            finally:
                server.kill()


@pytest.fixture
def team(chain, home, monkeypatch):
    """The gateway as the manual sets it up: it holds LiteLLM's key, and people have keys of the gateway."""
    monkeypatch.setenv("LITELLM_KEY", MASTER_KEY)
    chain.home = home
    chain.alice = {"x-gateway-key": create_key(databases_of(home).keys, "alice", KeyLimits(monthly_usd=100))}
    profiles = {"team-*": {"input_price": 3, "output_price": 15, "cache_read": 0.1, "window": 200_000}}
    return chain.start(upstream_key_env="LITELLM_KEY", budget=16_000, keep_rounds=3, profiles=profiles)


@pytest.mark.parametrize(
    ("client_format", "model", "provider_format"),
    [
        ("chat", "team-gpt", "chat"),
        ("responses", "team-gpt", "responses"),
        ("messages", "team-claude", "messages"),
        ("chat", "team-claude", "messages"),
        ("chat", "team-down", "chat"),
    ],
)
def test_folds_recalls_and_costs_pass_through_litellm(team, client_format, model, provider_format, stream):
    agent = team.agent(client_format, stream, model=model, headers=team.alice).read_files(12)
    pointer = pointer_to(file_text(1))
    assert (team.last.wire.name, pointer in team.last.text) == (provider_format, True)
    assert file_text(1) not in team.last.text
    team.say(Say(calls=[call("recall_context", "call_recall", id=pointer)]), Say("Found it."))
    reply = agent.ask()
    assert (reply.text, reply.calls, team.last.results[-1].text) == ("Found it.", [], file_text(1))
    agent.user("Go on.").ask()
    assert team.last.results[-1].text == file_text(1)
    assert (agent.row.estimated, agent.row.cache_read_tokens) == (0, team.last.usage.cache_read)
    assert (agent.row.caller, agent.row.cost > 0, agent.row.cache_read_tokens > 0) == ("alice", True, True)
    assert team.provider.rejections == []
    assert MASTER_KEY not in str(team.last.headers) and team.alice["x-gateway-key"] not in str(team.last.headers)


def test_litellms_own_refusal_reaches_the_client(team):
    refused = team.post("chat", hello("chat", model="no-such-alias"), headers=team.alice)
    assert (refused.status_code, "no-such-alias" in refused.json()["error"]["message"]) == (400, True)
