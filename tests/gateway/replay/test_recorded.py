"""Replay of clients' own logs, whose bill without the gateway is what they record."""

import json
import os
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from benchmarks.replay import fill
from cortex.spending.sums import By
from gateway.replay import Assumptions, conversation_files, replay_files
from gateway.replay.printing import replay_json, replay_text
from gateway.replay.requests import threads_of
from gateway.settings import Settings
from gateway.transcripts import read_transcript
from tests.support.logs import START, ClaudeLog, codex_header, codex_turn, listing, save, stamp, stamped


@pytest.fixture
def replay(tmp_path):
    """Of all that has been saved so far."""

    def run(lines=None, name="log.jsonl", settings=None, **assumed):
        if lines:
            save(tmp_path / "logs" / name, lines)
        return replay_files(
            conversation_files([tmp_path / "logs"]), (), settings or Settings(), Assumptions(**assumed)
        ).summary()

    return run


def listed_price(lines):
    dollars = 0
    for body in (line["message"] for line in lines if line["type"] == "assistant"):
        counts = body["usage"]
        read, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
        usage = Usage(
            input_tokens=counts["input_tokens"] + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=counts["cache_creation"].get("ephemeral_1h_input_tokens", 0),
            output_tokens=counts["output_tokens"],
        )
        when = datetime.fromtimestamp(START, UTC)
        dollars += calc_price(usage, body["model"], genai_request_timestamp=when).total_price
    return float(dollars)


@pytest.mark.parametrize("lifetime", ["5m", "1h"])
def test_each_request_costs_its_recorded_usage_at_its_own_model_and_lifetime(replay, lifetime):
    lines = ClaudeLog(lifetime=lifetime).work(6, pause=400).work(3, model="claude-haiku-4-5").lines
    result = replay(lines)
    assert result["usd_spent"] == pytest.approx(listed_price(lines), abs=1e-4)
    assert (result["requests"], result["recorded_requests"], result["output_tokens"]) == (9, 9, 180)
    assert replay(ignore_times=True, unlogged_tokens=1)["usd_with"] == result["usd_with"]


def test_text_that_the_log_leaves_out_is_not_taken_for_history_that_could_be_folded(tmp_path):
    def last_request(log):
        (thread,) = threads_of(read_transcript(save(tmp_path / "log.jsonl", log.work(9).lines)), Assumptions())
        return list(thread)[-1]

    plain, padded = ClaudeLog().work(3), ClaudeLog().work(3)
    padded.size += 30_000  # As when an MCP server's tools are loaded.
    plain, padded = last_request(plain), last_request(padded)
    assert padded.ratio == pytest.approx(plain.ratio, rel=0.02)
    assert (padded.prompt.preamble_tokens - plain.prompt.preamble_tokens) * padded.ratio == pytest.approx(30_000, 0.02)


def test_a_cache_that_missed_in_the_log_misses_with_the_gateway_too(replay):
    log = ClaudeLog()
    for _ in range(12):
        log.work(1).cached = 0
    result = replay(log.lines, settings=Settings(renew_cache=False))
    assert result["bill_with"] >= 1.25 * result["tokens_with"] - 12


def test_dollars_stay_when_some_requests_have_no_price(replay):
    priced = replay(ClaudeLog().work(3).lines)
    both = replay(ClaudeLog(name="s2").work(2, model="house-model").lines, "other.jsonl")
    assert (both["usd_spent"], both["unpriced_requests"], both["unpriced_conversations"]) == (priced["usd_spent"], 2, 1)


def save_fork(folder):
    parent = [codex_header("p"), *codex_turn("Count the bolts.", 4)]
    copy = stamped([codex_header("f", forked_from_id="p"), *parent], start=9_000, step=0)
    save(folder / "a-fork.jsonl", copy + stamped(codex_turn("And the nuts.", 1, first=20), start=9_010))
    return save(folder / "b-parent.jsonl", stamped(parent))


def test_a_forks_copies_belong_to_its_parent_even_if_that_is_too_old_to_count(replay, tmp_path):
    os.utime(save_fork(tmp_path / "logs"), (START + 99, START + 99))
    assert [each["requests"] for each in replay()["conversations"]] == [2, 5]
    assert replay(since=START + 5_000)["requests"] == 2


def test_a_subagent_counts_once_with_or_without_its_own_file(replay):
    agent, main = ClaudeLog("Look.", "agent", isSidechain=True).work(2), ClaudeLog().work(1)
    for line in agent.lines:
        main.add("progress", data={"type": "agent_progress", "agentId": "a1", "message": line})
    assert replay(main.lines, "a.jsonl")["requests"] == 3
    assert [each["requests"] for each in replay(agent.lines, "b/agent.jsonl")["conversations"]] == [1, 2]


def test_since_bills_only_later_requests_on_the_folds_of_the_earlier_ones(replay):
    log = ClaudeLog(lifetime="1h").work(40, rows=200)
    early, cut = replay(log.lines), START + log.now
    whole, late = replay(log.work(10, rows=200).lines), replay(since=cut)
    assert (late["requests"], late["bill_with"]) == (10, pytest.approx(whole["bill_with"] - early["bill_with"], 0.01))


def test_a_name_is_missed_only_if_the_view_does_not_show_it_in_its_surroundings(replay):
    def misses(answer):
        log = ClaudeLog().work(1)
        log.lines[-1]["message"]["content"][0]["content"] = f"{listing(0)}\nthe gauge_9f3k7 is worn\n{listing(1)}"
        return replay(log.work(60, rows=200).say(answer).lines)["misses"]

    assert [misses(f"Replace the {name}.") for name in ("gauge_9f3k7", "gauge_0new0", "spare bolts")] == [1, 0, 0]


def test_renewals_bridge_a_short_pause_and_are_paid_for_after_the_last_request_too(replay):
    def after(pause, lifetime="5m", **settings):
        log = ClaudeLog(lifetime=lifetime).work(12).work(1, pause=pause).work(12)
        return replay(log.lines, settings=Settings(fold=False, **settings))

    bridged, unrenewed, unpaused = after(400), after(400, renew_cache=False), after(0)
    assert bridged["bill_with"] < bridged["bill_without"] == unrenewed["bill_without"] <= unrenewed["bill_with"]
    assert (unrenewed["renewals"], after(400, "1h")["renewals"]) == (0, 0)
    assert bridged["renewals"] > unpaused["renewals"]
    assert after(9_000)["bill_saved"] < 0


def test_causes_add_up_to_the_spend_and_name_each_miss_that_a_log_can_show(cli, tmp_path):
    log = ClaudeLog().work(3).work(1, pause=900).work(2)
    log.cached = 0
    log.work(2, model="claude-haiku-4-5")
    log.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["t0"]}).cached = 0
    path = save(tmp_path / "log.jsonl", log.work(1, model="claude-haiku-4-5").lines)
    result = json.loads(cli("replay", path, "--by", "cause", "--json").stdout)
    assert sum(each["usd_spent"] for each in result["groups"]) == pytest.approx(result["usd_spent"], abs=1e-4)
    misses = {each["name"]: each["requests"] for each in result["groups"] if each["cause"] == "cache_miss"}
    assert misses == {"expired": 1, "other_model": 1, "history_changed": 1}


@pytest.mark.parametrize(
    ("diagnosis", "reason"),
    [
        ({"type": "system_changed"}, "system_changed"),
        ({"type": "tools_changed"}, "tools_changed"),
        ({"type": "unavailable"}, "unexplained"),
        ("tools_changed", "unexplained"),
    ],
)
def test_a_miss_is_named_as_the_provider_diagnosed_it(cli, tmp_path, diagnosis, reason):
    log = ClaudeLog().add("attachment", attachment={"type": "skill_listing", "content": "Weld."}).work(3)
    log.cached = 0
    log.say().lines[-1]["message"]["diagnostics"] = {"cache_miss_reason": diagnosis}
    causes = json.loads(cli("replay", save(tmp_path / "log.jsonl", log.lines), "--json").stdout)["causes"]
    assert [each["name"] for each in causes if each["cause"] == "cache_miss"] == [reason]
    assert [each["cause"] for each in causes if "system" in each["cause"]] == ["system_and_tools"]


@pytest.mark.parametrize(
    ("by", "names"),
    [
        (By.DAY, ["2026-06-01", "2026-06-02"]),
        (By.MODEL, ["claude-opus-4-6", "gpt-5.4"]),
        (By.PROJECT, ["depot", "yard"]),
        (By.CLIENT, ["claude-code", "codex"]),
    ],
)
def test_a_breakdown_names_its_groups_dearest_first_and_adds_up(tmp_path, by, names):
    save(tmp_path / "b.jsonl", ClaudeLog().work(9).lines)
    save(tmp_path / "a.jsonl", stamped([codex_header("p", cwd="/srv/yard"), *codex_turn("Go.", 1)], start=86_400))
    replayed = replay_files(conversation_files([tmp_path]), (), Settings(), Assumptions())
    result = replay_json(replayed, by)
    assert [each["name"] for each in result["groups"]] == names
    assert sum(each["usd_spent"] for each in result["groups"]) == pytest.approx(result["usd_spent"], abs=1e-4)
    assert all(f"\n{name}  " in replay_text(replayed, by, 9) for name in names)


def test_a_loss_is_called_one(cli, tmp_path):
    text = cli("replay", save(tmp_path / "log.jsonl", ClaudeLog(lifetime="1h").work(3).lines)).stdout
    assert "would have added an estimated $" in text
    assert "Nothing would have been folded" in text
    assert "after paying" not in text


def test_first_words_give_way_in_a_narrow_terminal(cli, tmp_path):
    path = save(tmp_path / "log.jsonl", ClaudeLog("Count the bolts. " * 9).work(3).lines)
    text = cli("replay", path, "--by", "conversation", env={"COLUMNS": "110"}).stdout
    assert [len(line) for line in text.splitlines() if "Count the bolts" in line] == [110]


def test_codex_is_billed_at_the_tier_that_its_settings_name(replay):
    fast = {
        "type": "event_msg",
        "payload": {"type": "thread_settings_applied", "thread_settings": {"service_tier": "fast"}},
    }
    standard, priority = (replay(stamped([codex_header("p"), *more, *codex_turn("Go.", 2)])) for more in ([], [fast]))
    assert priority["usd_spent"] > 1.5 * standard["usd_spent"]


def test_the_command_names_damage_and_shows_first_words_without_secrets(cli, tmp_path):
    lines = ClaudeLog("Deploy with password=hunter2secret \x1b[2J").work(3).lines
    path = save(tmp_path / "log.jsonl", [*lines[:3], b"\0\0\0\n", *lines[3:]])
    done = cli("replay", path)
    assert "line 4: damaged" in done.stderr
    assert all(words in done.stdout for words in ("2026-06-01", "claude-code", "depot", "Deploy with"))
    assert "hunter2" not in done.stdout
    assert "\x1b" not in done.stdout
    assert json.loads(cli("replay", path, "--since", stamp(4), "--json").stdout)["requests"] == 1
    assert "no request since" in cli("replay", path, "--since", stamp(999)).stderr


def test_the_benchmarks_copies_of_a_log_each_count(replay, tmp_path):
    originals, copies = tmp_path / "originals", tmp_path / "logs"
    original = save(originals / "log.jsonl", ClaudeLog().work(3).lines)
    copies.mkdir()
    number = round(fill(copies, originals, megabytes=0.05) / original.stat().st_size)
    assert number > 1
    assert replay()["requests"] == 3 * number
