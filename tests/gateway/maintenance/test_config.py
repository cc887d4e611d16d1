import json
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.errors import InputError
from gateway.settings import load_settings
from gateway.settings.editing import reset_tuning, set_setting, unset_setting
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
        ("keep_rounds", "0", "setting keep_rounds: must be from 1 to 200 rounds"),
        ("keep_rounds", "", "empty"),
        ("keep_rounds", "1.5", "not a whole number"),
        ("access_key_env", "", "empty"),
        ("window", "500.000", "can mean 500000 or 500"),
        ("window", "128", "from 256 to 100,000,000 tokens"),
        ("window", "9" * 23, "far too large"),
        ("profiles.m.window", "200000k", "at most 100,000,000"),
        ("profiles.m.input_price", "1,250", "can mean 1250 or 1.250"),
        ("fold_at", "50", "write 50%"),
        ("extra_time", "10", "as in 10s or 10m"),
        ("sandbox_read", "10", "as in 10KB or 10MB"),
        ("sandbox_read", "1.500KB", "can mean 1500 or 1.5"),
        ("ledger_retention", "3650", "as in 3650d"),
        ("exclude_tools", "Bash(git:*)", "cannot be a name"),
        ("fold", "maybe", "true or false"),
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


@pytest.mark.parametrize(
    ("key", "spellings", "meant"),
    [
        (
            "window",
            ["200000", "200,000", "200 000", "200\u202f000", "200_000", "200'000", "200K", "0.2M", "2e5"],
            200_000,
        ),
        ("budget", ["128k", " 128 k ", "128,000 tokens"], 128_000),
        ("keep_rounds", ["8", "8.0", "8 rounds"], 8),
        ("fold_at", ["50%", "50 %", "0.5", ".5", "0,5", "0.500"], 0.5),
        ("fold_risk", ["3.5%", "3,5%", "0.035", "0,035"], 0.035),
        ("thinking_batch", ["64KB", "64k", "64 KiB", "65536", "65,536 bytes"], 65_536),
        ("extra_time", ["10m", "10 min", "10 Minutes", "600s", "600"], 600),
        ("retention", ["2w", "14 days", "336h"], 14 * 86_400),
        ("fold", ["false", "False", "no", "off"], False),
        ("mode", ["intervene", "Intervene"], "intervene"),
        (
            "exclude_tools",
            [
                "Read,Bash",
                "Read Bash",
                '["Read", "Bash"]',
                "['Read','Bash']",
                "[Read, Bash]",
                "Read; Bash",
                "Read|Bash",
            ],
            ("Read", "Bash"),
        ),
        ("exclude_tools", ["[Rr]ea[dD]", '["[Rr]ea[dD]"]'], ("[Rr]ea[dD]",)),
        ("exclude_tools", ["", "[]"], ()),
        ("allowed_hosts", ["[fd00::1]"], ("[fd00::1]",)),
    ],
)
def test_values_are_taken_as_people_type_them(home, key, spellings, meant):
    for spelling in spellings:
        set_setting(home, key, spelling)
        assert getattr(load_settings(home), key) == meant, spelling


def test_set_says_what_it_understood_and_what_keeps_it_from_applying(cli, rig, home):
    assert cli("config", "set", "window", "128k").stdout.startswith("Set window to 128,000.")
    assert "window = 128000" in (home / "config.toml").read_text(encoding="utf-8")
    rig.start(mode="intervene")
    assert "keeps intervene, which is set by the flag --mode" in cli("config", "set", "mode", "observe").stderr


def test_what_the_first_version_wrote_is_read_as_it_was_meant(file, home):
    text = """exclude_tools = ['["Read"', '"Bash"]']\nallowed_hosts = ["a b"]\nextra_time = 10\nbudget = 9999999999\n"""
    file.write_text(text, encoding="utf-8")
    settings = load_settings(home)
    assert (settings.exclude_tools, settings.allowed_hosts) == (("Read", "Bash"), ("a", "b"))
    assert (settings.extra_time, settings.budget) == (10, 9_999_999_999)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("window = 500.000", "can mean 500000 or 500"),
        (f"window = {'9' * 23}", "far too large"),
        (f"profiles.m.window = {'9' * 23}", "far too large"),
        ("keep_rounds = true", "not a whole number"),
    ],
)
def test_a_misleading_value_in_the_file_is_refused(file, home, line, said):
    file.write_text(line, encoding="utf-8")
    with pytest.raises(InputError, match=said):
        load_settings(home)


def test_no_edit_loses_a_comment(file, home):
    lines = [
        "keep_rounds = 4  # why",
        "exclude_tools = [",
        '  "a#b",  # slow',
        "]",
        "[profiles.m]",
        "window = 999 # old",
    ]
    file.write_text("\n".join(lines), encoding="utf-8")
    set_setting(home, "exclude_tools", "c")
    unset_setting(home, "profiles.m.window")
    reset_tuning(home)
    text = file.read_text(encoding="utf-8")
    assert re.findall(r"#\s*\w+", text) == ["# why", "# slow", "# old"]
    assert tomllib.loads(text) == {"profiles": {"m": {}}}


def test_a_running_gateway_follows_the_file_and_keeps_its_prefix(rig, home, monkeypatch):
    monkeypatch.setenv("GATEWAY_EXPANSIONS", "7")
    set_setting(home, "budget", "8000")
    agent = rig.start(keep_rounds=1).agent("chat").read_files(6)
    before = rig.last.body["messages"]
    assert rig.last.pointers
    (home / "config.toml").write_text("check = false\nkeep_rounds = 9\nexpansions = 1\nport = 9\n", encoding="utf-8")
    eventually(lambda: not rig.services.settings.check)
    now = rig.services.settings
    assert (now.budget, now.keep_rounds, now.expansions, now.port) == (None, 1, 7, 8788)
    agent.read_files(1)
    assert rig.last.body["messages"][: len(before)] == before

    (home / "config.toml").write_text("fold = true\nfold_at = 7\n", encoding="utf-8")
    assert "fold_at" in eventually(lambda: rig.http.get(f"{rig.url}/healthz").json()["problems"])[0]
    assert rig.services.settings is now
