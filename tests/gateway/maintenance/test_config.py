import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.settings.units import format_duration, format_size, parse_duration, parse_size
from gateway.errors import InputError
from gateway.settings import load_settings
from gateway.settings.editing import set_setting, unset_setting
from tests.support.rig import eventually

WRITTEN = '# Mine, für später\nkeep_rounds = 4  # why\n\n[upstreams.a]\nurl = "http://a.invalid/v1"  # there\n'


@pytest.fixture
def file(home):
    home.mkdir()
    (home / "config.toml").write_text(WRITTEN, encoding="utf-8")
    return home / "config.toml"


def test_edits_keep_comments_and_can_be_undone(cli, file, home):
    legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert cli("config", "set", "keep_rounds", "12", env=legacy).returncode == 0
    for key, value in {"thinking_batch": "64 kb", "exclude_tools": "a, b*", "profiles.gpt-4.1.window": "9000"}.items():
        set_setting(home, key, value)
    text = file.read_text(encoding="utf-8")
    assert all(comment in text for comment in ("# Mine, für später", "12  # why", "# there"))
    assert tomllib.loads(text)["profiles"] == {"gpt-4.1": {"window": 9_000}}
    assert (load_settings(home).thinking_batch, load_settings(home).exclude_tools) == (65_536, ("a", "b*"))
    assert cli("config", "get", "thinking_batch").stdout == "64KB\n"
    cli("config", "reset")
    assert tomllib.loads(file.read_text(encoding="utf-8")).keys() == {"upstreams", "profiles"}
    cli("config", "rollback")
    assert file.read_text(encoding="utf-8") == text


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("keep_round", "3", "did you mean keep_rounds"),
        ("keep_rounds", "0", "setting keep_rounds"),
        ("fold_at", "nan", "setting fold_at"),
        ("retention", "30", "unit"),
        ("retention", "90M", "not a duration"),
        ("quota", "9" * 400, "not a size"),
        ("upstream_key_env", "gsk_" + "aB3d" * 13, "looks like a key"),
        ("upstreams.b.model", "m", "upstreams.b.url"),
        ("profiles.x.colour", "red", "KEY is one of"),
    ],
)
def test_a_bad_edit_is_refused_by_name_and_changes_nothing(file, home, key, value, said):
    with pytest.raises(InputError, match=said):
        set_setting(home, key, value)
    assert file.read_text(encoding="utf-8") == WRITTEN


def test_rollback_after_an_edit_by_hand_undoes_only_that_edit(cli, file, home):
    set_setting(home, "retention", "365d")
    by_command = file.read_text(encoding="utf-8")
    file.write_text("fold = false\n" + by_command, encoding="utf-8")
    cli("config", "rollback")
    assert file.read_text(encoding="utf-8") == by_command
    cli("config", "rollback")
    assert file.read_text(encoding="utf-8") == "fold = false\n" + by_command


def test_setting_the_database_prints_no_warning(cli):
    assert cli("config", "set", "database", "postgresql://db.invalid/x").stderr == ""


def test_a_file_with_two_faults_can_be_mended(file, home):
    file.write_text('colour = "red"\nport = -1\n', encoding="utf-8")
    set_setting(home, "port", "9000")
    unset_setting(home, "colour")
    assert load_settings(home).port == 9_000


def test_edits_at_the_same_time_all_stand(home):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: set_setting(home, f"profiles.m{number}.window", "999"), range(8)))
    assert len(load_settings(home).profiles) == 8


@pytest.mark.parametrize("url", ["postgresql://u:hun@ter2@db.invalid/x", "postgres://db.invalid:1/x?password=hun@ter2"])
def test_the_database_password_is_never_printed(cli, url):
    runs = [cli("config", *words) for words in (["set", "database", url], ["show", "--json"], ["get", "database"])]
    assert "db.invalid" in runs[2].stdout
    assert json.loads(runs[1].stdout)["database"]["source"] == "file"
    assert not [run for run in runs if "ter2" in run.stdout + run.stderr]


@given(st.integers(0, 1 << 45))
def test_sizes_and_durations_are_read_as_written(amount):
    assert parse_size(format_size(amount)) == parse_duration(format_duration(amount)) == amount


def test_a_running_gateway_follows_the_file_and_keeps_its_prefix(rig, home, monkeypatch):
    monkeypatch.setenv("GATEWAY_EXPANSIONS", "7")
    set_setting(home, "budget", "8000")
    agent = rig.start(keep_rounds=1).agent("chat").read_files(6)
    before = rig.last.body["messages"]
    assert rig.last.pointers
    (home / "config.toml").write_text("fold = false\nkeep_rounds = 9\nexpansions = 1\nport = 9\n", encoding="utf-8")
    eventually(lambda: not rig.services.settings.fold)
    now = rig.services.settings
    assert (now.budget, now.keep_rounds, now.expansions, now.port) == (None, 1, 7, 8788)
    agent.read_files(1)
    assert rig.last.body["messages"][: len(before)] == before

    (home / "config.toml").write_text("fold = true\nfold_at = 7\n", encoding="utf-8")
    assert "fold_at" in eventually(lambda: rig.http.get(f"{rig.url}/healthz").json()["problems"])[0]
    assert rig.services.settings is now
