import json

import pytest

from tests.support.talk import prose

PRICES = ("--model", "house-model", "--cache-read", "0.1", "--cache-write", "1.25")


def use(number, tool, output, **arguments):
    call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": output},
    ]


def agent(rounds, tool="lookup"):
    uses = [use(number, tool, prose(f"item {number}"), query=f"item {number}") for number in range(rounds)]
    return [{"role": "user", "content": "Go."}, *(message for pair in uses for message in pair)]


@pytest.fixture
def save(tmp_path):
    def write(messages, name="talk.json", **fields):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"messages": messages} | fields), encoding="utf-8")
        return path

    return write


@pytest.fixture
def replay(cli):
    def run(*arguments, **options):
        done = cli("replay", "--json", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_long_conversations_save_short_ones_do_not_and_nothing_is_stored(save, replay, cli, home):
    save(agent(120), "logs/long.json")
    folder = save(agent(5), "logs/short[red].json").parent
    result = replay(folder, *PRICES)
    long, short = result["conversations"]
    assert (result["requests"], result["estimated"], result["usd_with"]) == (125, True, None)
    assert short["bill_saved"] < 0 == short["folds"]
    assert 0.4 < result["bill_saved"] < long["bill_saved"]
    assert long["peak_with"] < long["peak_without"] / 2
    text = cli("replay", folder, *PRICES).stdout
    assert all(part in text for part in ("short[red].json", f"{result['bill_saved']:.1%}", "estimated"))
    assert not home.exists()


def test_the_estimate_agrees_with_the_real_gateway(rig, save, replay):
    talk = rig.start().agent("chat", model="claude-sonnet-4-6").read_files(50)
    rows = rig.rows(50)
    saved = 1 - sum(row.bill_with for row in rows) / sum(row.bill_without for row in rows)
    result = replay(save(talk.history, model=talk.model))
    assert result["bill_saved"] == pytest.approx(saved, abs=0.03)
    assert 0 < result["usd_with"] < result["usd_without"]


def test_what_a_fork_copied_from_its_parent_counts_once(save, replay):
    messages = [message | {"ts": 1e9 + at} for at, message in enumerate(agent(60))]
    whole = replay(save(messages, "logs/b-fork.json"))
    save(messages[:81], "logs/a-parent.json")
    together = replay(save(messages, "logs/c-copy.json").parent)
    assert [each["requests"] for each in together["conversations"]] == [40, 20]
    assert (together["folds"], len(together["skipped"])) == (whole["folds"], 1)
    for bill in ("bill_with", "bill_without"):
        assert together[bill] == pytest.approx(whole[bill], abs=1)


def test_a_pause_empties_the_cache_unless_told_otherwise(save, replay):
    messages = [message | {"ts": 1e9 + 600 * (at // 21)} for at, message in enumerate(agent(20))]
    path = save(messages, model="claude-sonnet-4-6")
    paused, ignored, kept = (replay(path, *more) for more in ((), ["--ignore-times"], ["--cache-lifetime", "1h"]))
    assert paused["bill_without"] > ignored["bill_without"] == kept["bill_without"]


def test_an_edit_of_folded_text_is_charged_as_a_miss(save, replay):
    for name, item in (("far", 0), ("near", 58)):
        edit = use(
            60, "edit", "ok", path="a", old_string=f"line 7 of item {item} holds some plain words", new_string=""
        )
        folder = save(agent(60) + edit, f"logs/{name}.json").parent
    far, near = replay(folder, *PRICES)["conversations"]
    assert (far["misses"], near["misses"]) == (1, 0)
    assert far["bill_with"] > near["bill_with"] + 1_000


def test_system_text_that_a_client_does_not_log_is_assumed(save, replay):
    path = save(agent(3, tool="Bash"))
    assert replay(path)["peak_without"] == replay(path, "--unlogged-tokens", "0")["peak_without"] + 18_000


def test_an_agent_without_function_calling_folds(save, replay):
    messages = [{"role": "user", "content": "Go."}]
    for number in range(60):
        output = f"<returncode>0</returncode>\n{prose(number)}"
        messages += [{"role": "assistant", "content": "```bash\nls\n```"}, {"role": "user", "content": output}]
    assert replay(save(messages, text_observations=True))["folds"] > 0


def test_settings_apply(save, replay):
    assert replay(save(agent(60)), env={"GATEWAY_FOLD": "false"})["folds"] == 0


def test_the_users_logs_are_found_and_a_compaction_starts_the_history_anew(tmp_path, replay, cli):
    places = {
        name: str(tmp_path / name)
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_DATA_HOME")
    }
    assert "found no logs" in cli("replay", env=places).stderr
    lines = []
    for number in range(6):
        asked = {"role": "user", "content": prose(number)}
        lines.append({"type": "user", "message": asked, "isCompactSummary": number == 3})
        lines.append({"type": "assistant", "message": {"role": "assistant", "content": "Yes.", "id": f"m{number}"}})
    (folder := tmp_path / "CLAUDE_CONFIG_DIR/projects/shop").mkdir(parents=True)
    text = "\n".join(json.dumps(line | {"sessionId": "s", "uuid": f"u{at}"}) for at, line in enumerate(lines))
    (folder / "log.jsonl").write_text(text, encoding="utf-8")
    (folder / "broken.jsonl").write_text("{oops\n", encoding="utf-8")
    result = replay("--unlogged-tokens", "0", env=places)
    assert (result["requests"], len(result["skipped"])) == (6, 1)
    assert result["tokens_without"] == pytest.approx(4 * result["peak_without"], rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json"], "missing.json"),
        (["notes.txt"], "does not read"),
        (["talk.json", "--cache-read", "nan"], "cache_read"),
        (["talk.json", "--cache-lifetime", "soon"], "cache_lifetime"),
    ],
)
def test_bad_input_is_named(save, cli, tmp_path, arguments, cause):
    save(agent(2))
    (tmp_path / "notes.txt").write_text("Buy milk.", encoding="utf-8")
    done = cli("replay", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
