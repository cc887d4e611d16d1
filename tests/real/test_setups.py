"""Default providers, subscription logins, hand-overs and aider, with the real clients."""

import base64
import json

import pytest
from starlette.responses import JSONResponse

from archive.pointer import pointers_in
from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.answers import Say
from gateway.demo.provider import ScriptedProvider
from gateway.runtime.server import running
from tests.gateway.launch.tunnel import tunnel_to
from tests.real import desk as clients
from tests.real.task import FACT, PROMPTS, lay_out
from tests.support.rig import call

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


def chatgpt_token():
    """Made up, in the shape that the clients read."""
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    parts = ({"alg": "none"}, {"exp": 4_000_000_000, "https://api.openai.com/auth": account})
    return ".".join([*(base64.urlsafe_b64encode(json.dumps(it).encode()).decode().rstrip("=") for it in parts), "x"])


def with_accounts(provider):
    """Before its first request, Codex asks ChatGPT directly where the account's workspace is."""
    workspace = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
    accounts = JSONResponse({"accounts": [{"id": "account"} | workspace]})

    async def app(scope, receive, send):
        await (accounts if scope.get("path", "").endswith("/accounts/check") else provider)(scope, receive, send)

    return app


def credentials_sent(provider):
    return {
        (asked.target.partition("?")[0], asked.headers.get("authorization") or asked.headers["x-api-key"])
        for asked in provider.requests
    }


def claude_subscription(desk):
    client = clients.claude(desk, None, "claude-opus-5-5")
    del desk.environment["ANTHROPIC_API_KEY"]
    desk.environment["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-made-up"
    return client, "api.anthropic.com/v1/messages", "Bearer sk-ant-oat01-made-up"


def codex_subscription(desk):
    tokens = dict.fromkeys(("id_token", "access_token"), chatgpt_token()) | {
        "refresh_token": "r",
        "account_id": "account",
    }
    desk.write(".codex/auth.json", {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"})
    return clients.codex(desk, None, "gpt-5.5"), "chatgpt.com/backend-api/codex/responses", f"Bearer {chatgpt_token()}"


def codex_key(desk):
    desk.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "sk-made-up"})
    return clients.codex(desk, None, "gpt-5.5"), "api.openai.com/v1/responses", "Bearer sk-made-up"


def pi_subscription(desk):
    clients.pi(desk, "http://127.0.0.1:1", "chat")
    login = {"type": "oauth", "access": chatgpt_token(), "refresh": "r", "expires": 4e12, "accountId": "account"}
    desk.write(".pi/agent/auth.json", {"openai-codex": login})
    client = clients.Client(["pi", "--provider", "openai-codex", "--model", "gpt-5.5", "--print"], [])
    return client, "chatgpt.com/backend-api/codex/responses", f"Bearer {chatgpt_token()}"


def pi_key(desk):
    clients.pi(desk, "http://127.0.0.1:1", "chat")
    desk.environment["DEEPSEEK_API_KEY"] = "made-up"
    client = clients.Client(["pi", "--provider", "deepseek", "--model", "deepseek-v4-flash", "--print"], [])
    return client, "api.deepseek.com/chat/completions", "Bearer made-up"


def opencode_key(desk):
    client = clients.opencode(desk, "http://127.0.0.1:1", "chat")
    desk.environment["OPENAI_API_KEY"] = "made-up"
    client.command += ["--model", "openai/gpt-5.5"]
    return client, "api.openai.com/v1/responses", "Bearer made-up"


def aider(desk, *options):
    desk.environment["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    quiet = "--no-git --no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings --yes-always"
    return clients.Client(["aider", *quiet.split(), *options, "--message"], [])


def aider_files(desk):
    desk.write(".env", "OPENAI_API_BASE=https://weaker.example/v1\nOPENAI_API_KEY=made-up\n")
    desk.write(".aider.conf.yml", "model: openai/scripted\nopenai-api-base: https://stronger.example/api\n")
    return aider(desk), "stronger.example/api/chat/completions", "Bearer made-up"


def aider_key(desk):
    desk.environment["ANTHROPIC_API_KEY"] = "made-up"
    return aider(desk, "--model", "sonnet"), "api.anthropic.com/v1/messages", "made-up"


@pytest.mark.parametrize(
    "set_up",
    [claude_subscription, codex_subscription, codex_key, pi_subscription, pi_key, opencode_key, aider_files, aider_key],
)
def test_the_clients_own_provider_gets_its_own_credential(desk, tmp_path, set_up):
    client, target, credential = set_up(desk)
    provider = ScriptedProvider(lambda _: Say("Good morning."))
    with running(with_accounts(provider)) as url, tunnel_to(url, tmp_path) as variables:
        desk.environment |= variables | {"CODEX_CA_CERTIFICATE": variables["GATEWAY_CA_BUNDLE"]}
        assert "Good morning." in desk.run(client.turn("Hello"))
    assert credentials_sent(provider) == {(f"http://{target}", credential)}
    assert len(desk.rows()) == len(provider.requests)


def open_aider(desk, url, _):
    desk.environment |= {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": "own-key"}
    return aider(desk, "--model", "openai/scripted")


@pytest.mark.parametrize(
    ("set_up", "variant"),
    [
        (clients.claude, "claude-opus-5-5"),
        (clients.codex, "gpt-5.5"),
        (clients.opencode, "responses"),
        (clients.pi, "messages"),
        (open_aider, None),
    ],
)
def test_a_capsule_opens_a_fresh_conversation_in_another_client(desk, set_up, variant):
    lay_out(desk.work)
    replies = iter([Say("", [call("read", path="log0.txt")]), Say("I have read the first log.")])
    with running(ScriptedProvider(lambda _: next(replies))) as url:
        desk.run(clients.pi(desk, url, "chat").turn(PROMPTS[0]))
    desk.gateway("capsule", "compile", "--last", "--output", "handover")
    prompt = desk.gateway("capsule", "resume", "handover")
    assert pointers_in(prompt)
    assert FACT not in prompt

    def take_over(asked):
        if asked.tools and not asked.results:
            return Say("", [call(RECALL_TOOL.name, query="keeper ferns")])
        return Say(f"It said: {FACT}." if FACT in asked.text else "I do not know.")

    provider = ScriptedProvider(take_over)
    with running(provider) as url:
        output = desk.run(set_up(desk, url, variant).turn("Carry on, please."), "--resume", "handover")
    opened = provider.requests[-1].text
    assert "Carry on, please." in opened
    assert prompt.strip() in opened
    assert (FACT in output) is bool(provider.requests[-1].tools)
