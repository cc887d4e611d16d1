import json
import os
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.gateway.setup.machine import free_port

RESUME = ["--mode", "intervene", "--resume", "resume.md"]
MESSAGES = "{ANTHROPIC_BASE_URL}/v1/messages"
ATTESTATION = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"


def test_claude_keeps_its_first_party_switches_and_the_users_choices(launch, capsule):
    launch.write(".claude/settings.json", {"env": {"ENABLE_TOOL_SEARCH": "false"}})
    ran = launch("claude", "--model", "m", "-p", "Go on.", "--tools", "Read", "Edit", options=RESUME, posts=[MESSAGES])
    assert launch.reached == [("api.anthropic.com/v1/messages", "own-key")]
    assert ran.environment["CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"] == "1"
    assert ATTESTATION not in ran.environment
    assert "ENABLE_TOOL_SEARCH" not in ran.environment
    assert ran.arguments == ["--model", "m", "-p", f"{capsule} Go on.", "--tools", "Read", "Edit"]


def test_claude_never_attests_a_body_that_the_gateway_may_change(launch):
    assert ATTESTATION not in launch("claude", **{ATTESTATION: "1"}).environment
    launch.write(".claude/settings.json", {"env": {ATTESTATION: "1"}})
    ran = launch("claude")
    assert json.loads(ran.files[ran.arguments[1]])["env"][ATTESTATION] == ""


def test_claude_settings_beat_the_variable_and_another_provider_gets_no_switches(launch, capsule):
    launch.write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": "https://own.example/anthropic/"}})
    arguments = ["--settings", '{"model": "opus"}', "--tools", "Read", "Edit"]
    ran = launch("claude", *arguments, options=RESUME, posts=[MESSAGES], ANTHROPIC_BASE_URL="https://weaker.example")
    assert launch.reached == [("own.example/anthropic/v1/messages", "own-key")]
    option, path, *rest = ran.arguments
    assert (option, rest) == ("--settings", ["--tools", "Read", "Edit", "--", capsule])
    variables = {"ANTHROPIC_BASE_URL": ran.environment["ANTHROPIC_BASE_URL"]}
    assert json.loads(ran.files[path]) == {"model": "opus", "env": variables}
    assert not Path(path).exists()


def test_claude_follows_a_projects_url_only_in_a_trusted_folder(launch, tmp_path):
    launch.write("../.claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": "https://project.example"}})
    refused = launch.attempt("claude", posts=[MESSAGES])
    assert (refused.returncode, launch.reached) == (2, [])
    assert "trust this folder" in refused.stderr
    launch.write(".claude.json", {"projects": {tmp_path.as_posix(): {"hasTrustDialogAccepted": True}}})
    launch("claude", posts=[MESSAGES])
    assert launch.reached == [("project.example/v1/messages", "own-key")]


def test_unreadable_settings_stop_the_run_instead_of_a_guess(launch):
    launch.write(".claude/settings.json", '{"env": ')
    done = launch.attempt("claude", posts=[MESSAGES])
    assert (done.returncode, launch.reached) == (2, [])
    assert "settings.json: not JSON" in done.stderr


def test_codex_goes_to_the_backend_that_its_login_belongs_to(launch):
    url = "{openai_base_url}/responses"
    launch("codex", posts=[url, (url, {"authorization": "Bearer login", "chatgpt-account-id": "account"})])
    assert launch.reached == [
        ("api.openai.com/v1/responses", "own-key"),
        ("chatgpt.com/backend-api/codex/responses", "login"),
    ]


def test_codex_uses_the_provider_of_its_profile_and_overrides(launch, capsule):
    launch.write(".codex/config.toml", '[model_providers.own]\nbase_url = "https://weaker.example/v1"')
    launch.write(".codex/work.config.toml", 'model_provider = "own"')
    override = "model_providers.own.base_url=https://own.example/api"
    posts = ["{model_providers_own_base_url}/responses"]
    ran = launch("codex", "exec", "-p", "work", "-c", override, "--json", options=RESUME, posts=posts)
    assert launch.reached == [("own.example/api/responses", "own-key")]
    assert ran.arguments[4:] == ["exec", "-p", "work", "--json", "--", capsule]
    assert f"To resume: gateway run --mode intervene -- codex resume --last -c {override} -p work\n" in ran.stderr


def test_codex_with_a_provider_of_unknown_url_is_not_sent_to_openai(launch):
    done = launch.attempt("codex", "-c", "model_provider=elsewhere")
    assert done.returncode == 2
    assert "no model_providers.elsewhere.base_url" in done.stderr


def opencode_answers(config):
    models = [
        {"providerID": "anthropic", "api": {"npm": "@ai-sdk/anthropic", "url": ""}},
        {"providerID": "listed", "api": {"npm": "@ai-sdk/openai-compatible", "url": "https://listed.example/api"}},
        {"providerID": "own", "api": {"npm": "@ai-sdk/openai-compatible", "url": ""}},
        {"providerID": "google", "api": {"npm": "@ai-sdk/google", "url": "https://google.example"}},
        {"providerID": "openai", "api": {"npm": "@ai-sdk/openai", "url": ""}},
    ]
    config |= {"provider": {"own": {"options": {"baseURL": "https://own.example/v1"}}}}
    return {
        "STAND_IN_DEBUG_CONFIG": json.dumps(config, indent=2),
        "STAND_IN_MODELS_VERBOSE": "\n".join(f"provider/model\n{json.dumps(model, indent=2)}" for model in models),
    }


def test_opencode_has_an_upstream_for_each_provider_and_only_one_is_replaced(launch, capsule):
    launch.write(".local/share/opencode/auth.json", {"openai": {"type": "oauth"}})
    ran = launch(
        "opencode",
        "--prompt=Go on.",
        options=[*RESUME, "--upstream", "https://given.example/v1"],
        posts=["{anthropic}/messages", "{listed}/chat/completions", "{own}/chat/completions"],
        OPENCODE_CONFIG_CONTENT='{"share": "disabled"}',
        **opencode_answers({"model": "listed/model"}),
    )
    assert [target for target, _ in launch.reached] == [
        "api.anthropic.com/v1/messages",
        "given.example/v1/chat/completions",
        "own.example/v1/chat/completions",
    ]
    inline = json.loads(ran.environment["OPENCODE_CONFIG_CONTENT"])
    assert (inline["share"], list(inline["provider"])) == ("disabled", ["anthropic", "listed", "own"])
    assert ran.arguments == [f"--prompt={capsule} Go on."]


def test_pi_names_its_providers_itself_and_only_the_first_is_replaced(launch, capsule):
    bases = ("https://first.example/v1", "https://second.example", "https://first.example/v1", "file:///etc")
    posts = ["{GATEWAY}" + quote(base, safe="") + "/chat/completions" for base in bases]
    ran = launch("pi", options=[*RESUME, "--upstream", "https://given.example/v1"], posts=posts)
    assert [target.partition("/chat")[0] for target, _ in launch.reached] == [
        "given.example/v1",
        "second.example",
        "given.example/v1",
    ]
    assert ran.statuses[-1] == 403
    assert ran.files[ran.arguments[-1]] == capsule


def test_aider_is_read_from_its_files_and_keeps_their_other_assignments(launch, capsule):
    launch.write(".env", "# Mine\nexport OPENAI_API_BASE='https://own.example/v1'  # local\n")
    launch.write(".aider.conf.yml", "set-env: [ANTHROPIC_API_BASE=https://relay.example, TOKEN=secret]\nread: A.md\n")
    posts = ["{OPENAI_API_BASE}/chat/completions", "{ANTHROPIC_API_BASE}/v1/messages"]
    ran = launch("aider", options=RESUME, posts=posts, OPENAI_API_BASE="https://weaker.example/v1")
    assert [target for target, _ in launch.reached] == ["own.example/v1/chat/completions", "relay.example/v1/messages"]
    assert "TOKEN=secret" in ran.environment["AIDER_SET_ENV"]
    assert ran.arguments[0] == "--read=A.md"
    assert [ran.files[argument] for argument in ran.arguments[1:]] == [capsule]


def test_a_capsule_too_long_for_an_argument_is_handed_over_as_a_file(launch, capsule, tmp_path):
    (tmp_path / "resume.md").write_text(capsule + "More. " * 50_000, encoding="utf-8")
    assert launch("codex", options=RESUME).arguments[-1].startswith("Read the handover in ")


def test_claude_is_not_started_when_setups_url_would_take_the_key_of_the_shells_provider(launch, cli):
    port = free_port()
    cli("config", "set", "port", port)
    cli("config", "set", "upstreams.usual.url", "https://usual.example/v1")
    launch.write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}/u/usual"}})
    refused = launch.attempt("claude", posts=[MESSAGES], ANTHROPIC_BASE_URL="https://other.example")
    assert (refused.returncode, launch.reached) == (2, [])
    assert "--upstream" in refused.stderr

    launch("claude", posts=[MESSAGES], ANTHROPIC_BASE_URL="https://usual.example/")
    chosen = ["--upstream", "https://other.example"]
    launch("claude", options=chosen, posts=[MESSAGES], ANTHROPIC_BASE_URL="https://other.example")
    assert [target for target, _ in launch.reached] == ["usual.example/v1/messages", "other.example/v1/messages"]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can be a second account")
@pytest.mark.parametrize(
    ("command", "post"),
    [
        (["codex"], "{openai_base_url}/responses"),
        (["aider", "--set-env=A=b"], "{OPENAI_API_BASE}/chat/completions"),
        (["aider", "--openai-api-base=https://own.example/v1"], "{--openai-api-base}/chat/completions"),
    ],
)
def test_a_url_in_the_arguments_serves_no_other_account(launch, command, post):
    assert launch(*command, posts=[post], STAND_IN_ACCOUNT="65534").statuses == [403]
    assert launch.reached == []
    assert launch(*command, posts=[post]).statuses == [200]
