import pytest

from cortex.settings.profiles import Profile, profile_for


@pytest.mark.parametrize(
    "model",
    [
        "claude-sonnet-5-5",
        "claude-opus-5.6",
        "claude-fable-5-1",
        "anthropic/claude-haiku-5-5-20261101",
        "claude-opus-7",
        "claude-novel",
    ],
)
def test_new_and_unknown_claude_models_bind_their_thinking(model):
    assert profile_for(model).binds_thinking


@pytest.mark.parametrize(
    "model",
    [
        "claude-sonnet-4-6",
        "claude-3-7-sonnet-latest",
        "claude-opus-4-20250514",
        "claude-opus-5",
        "claude-sonnet-5-20260601",
        "gpt-5.6",
        "qwen3",
    ],
)
def test_older_claude_and_other_models_do_not(model):
    assert not profile_for(model).binds_thinking


@pytest.mark.parametrize(
    ("model", "takes"),
    [
        ("gpt-5.6", True),
        ("gpt-6.1-sol", True),
        ("gpt-5.5", False),
        ("gpt-4.1", False),
        ("gpt-35-turbo", False),
        ("gpt-oss-20b", False),
    ],
)
def test_cache_breakpoints_begin_with_gpt_5_6(model, takes):
    assert profile_for(model).cache_breakpoints == takes


def test_thinking_is_retired_for_qwen_only_on_servers_where_that_is_known_to_be_safe():
    assert [profile_for("Qwen3.6", server).retires_thinking for server in ("llama.cpp", "omlx", "vllm", "")] == [
        True,
        True,
        False,
        False,
    ]


def test_an_override_changes_only_what_it_names():
    profile = profile_for("Claude-Opus-7", overrides={"claude-*": Profile(window=4_096), "other": Profile(window=512)})
    assert (profile.window, profile.binds_thinking) == (4_096, True)


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("gpt-5", 272_000),
        ("gpt-5.3-codex", 272_000),
        ("gpt-5.4-mini", 272_000),
        ("gpt-5.5", 922_000),
        ("gpt-4.1", None),
    ],
)
def test_openais_input_limits_are_below_their_windows(model, limit):
    assert profile_for(model).input_limit == limit
