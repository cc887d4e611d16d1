"""Named keys: who gets in, and that each sees only its own."""

import json

import pytest
import typer
from typer.testing import CliRunner

from archive.pointer import pointer_to
from gateway.cli.commands.key import register
from gateway.demo.answers import Say
from gateway.errors import InputError
from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key, revoke_key
from tests.support.rig import call, eventually, file_text, hello


@pytest.fixture(autouse=True)
def quick_refresh(monkeypatch):
    monkeypatch.setattr("gateway.storage.keys.REFRESH_S", 0.05)


def keys_app():
    register(app := typer.Typer())
    return app


def status(rig, key=None):
    return rig.post("chat", hello("chat"), headers={"x-gateway-key": key} if key else {}).status_code


def test_a_running_gateway_follows_keys_as_they_are_made_and_revoked(database, rig, cli):
    assert status(rig.start()) == 200
    key = cli("key", "create", "alice").stdout.strip()
    eventually(lambda: status(rig) == 401)
    assert (status(rig, key), status(rig, key[:-1])) == (200, 401)
    assert key not in str(rig.last.headers)
    assert key.encode() not in b"".join(path.read_bytes() for path in rig.home.rglob("*") if path.is_file())
    assert cli("key", "revoke", "alice").returncode == 0
    eventually(lambda: status(rig, key) == 401)
    assert status(rig.start()) == 401
    [listed] = json.loads(cli("key", "list", "--json").stdout)
    assert (listed["name"], listed["revoked"] >= listed["created"]) == ("alice", True)


def test_names_are_checked_and_a_revoked_name_can_get_a_new_key(database, home):
    sql = databases_of(home).keys
    first = create_key(sql, "alice")
    for name, cause in (("local", "taken"), ("Local", "lower-case"), ("a b", "lower-case"), ("alice", "already")):
        with pytest.raises(Exception, match=cause):
            create_key(sql, name)
    with pytest.raises(Exception, match="no key is named"):
        revoke_key(sql, "bob")
    revoke_key(sql, "alice")
    assert create_key(sql, "alice") != first


def test_limits_are_set_changed_and_passed_on_to_a_replacement(database, cli):
    def limits(*arguments):
        shown = json.loads(cli("key", *arguments, "--json").stdout)
        return shown["monthly_usd"], shown["rpm"], shown["expires"]

    until = "2999-03-01T00:00:00+00:00"
    assert limits("create", "ann", "--monthly-usd", "$12.50", "--rpm", 60, "--expires", "2999-03-01") == (
        12.5,
        60,
        until,
    )
    assert limits("set", "ann", "--rpm", "none") == (12.5, None, until)
    cli("key", "revoke", "ann")
    assert "is revoked" in cli("key", "set", "ann", "--rpm", 5).stderr
    assert limits("create", "ann", "--expires", "never") == (12.5, None, None)
    assert "active  $12.50 a month  spent $0.00 this month" in cli("key", "list").stdout


@pytest.mark.parametrize(
    "option",
    [
        *(f"--monthly-usd={amount}" for amount in ("nan", "-1", "1,50", "")),
        *(f"--rpm={rate}" for rate in ("0", "1.5")),
        *(f"--expires={when}" for when in ("2020-01-01", "30", "3M", "03/04/2999", "999999999999999d")),
    ],
)
def test_a_limit_that_is_unclear_makes_no_key(home, option):
    refused = CliRunner().invoke(keys_app(), ["key", "create", "ann", option])
    assert isinstance(refused.exception, InputError)
    assert (option.partition("=")[0] in str(refused.exception), home.exists()) == (True, False)


def test_a_pointer_or_query_never_reaches_another_keys_text(database, rig, cli):
    keys = {name: {"x-gateway-key": create_key(databases_of(rig.home).keys, name)} for name in ("alice", "bob")}
    rig.start(budget=16_000, keep_rounds=3)
    alice, pointer = rig.agent("chat", headers=keys["alice"]).read_files(9), pointer_to(file_text(1))
    assert pointer in rig.last.text

    def recalled(headers, **wish):
        rig.say(Say(calls=[call("recall_context", **wish)]))
        rig.agent("chat", headers=headers).user(f"What is in {pointer}?").ask()
        return rig.last.results[-1].text

    for wish in ({"id": pointer}, {"query": "value 1007"}):
        assert "line 7 of file 1 " in recalled(keys["alice"], **wish)
        assert "line 7 of file 1 " not in recalled(keys["bob"], **wish)
    assert alice.row.caller == "alice"
    rig.rows(13)
    assert len(json.loads(cli("inspect", "--last", 50, "--caller", "bob", "--json").stdout)) == 2


def test_losing_the_keys_does_not_open_the_gateway(rig):
    key = create_key(databases_of(rig.home).keys, "alice")
    rig.start()
    (rig.home / "keys.db").unlink()
    eventually(lambda: status(rig, key) == 401)
    assert status(rig) == 401


def test_keys_that_cannot_be_read_admit_no_one(rig, cli):
    rig.home.mkdir()
    (rig.home / "keys.db").write_bytes(b"not a database" * 100)
    assert status(rig.start()) == 503
    refused = cli("serve", "--upstream", rig.upstream, "--port", 0)
    assert (refused.returncode, "keys.db is damaged" in refused.stderr) == (1, True)


def test_known_keys_outlast_an_outage_for_a_limited_time(rig, cluster, monkeypatch):
    monkeypatch.setenv("GATEWAY_DATABASE", cluster.new_database())
    key = create_key(databases_of(rig.home).keys, "alice")
    rig.start()
    cluster.stop()
    try:
        eventually(lambda: rig.services.keys.problem)
        assert (status(rig, key), status(rig, "other"), status(rig)) == (200, 401, 401)
        monkeypatch.setattr("gateway.storage.keys.TRUSTED_S", 0)
        assert status(rig, key) == 503
    finally:
        cluster.start()
    eventually(lambda: status(rig, key) == 200)
