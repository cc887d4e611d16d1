import json
import random
import time

import pytest

from archive.pointer import pointer_to
from archive.store import Archive
from gateway.demo.answers import Say
from gateway.settings import validated
from gateway.storage.databases import databases_of, file_size, in_files
from gateway.storage.records import Link
from gateway.storage.retention.archive import apply_cleanup, plan_cleanup
from gateway.storage.states import LINK_KEY, States
from gateway.wire import WIRES
from tests.support.rig import call, eventually

DAY = 86_400
USE = "INSERT INTO conversations (scope, id, last_used) VALUES (?, ?, ?)"


def store(sql, holder, texts, days_ago, scope="local"):
    return Archive(sql, scope).put(texts, holder, [(USE, [(scope, holder, time.time() - days_ago * DAY)])])


def stored(sql):
    return {pointer for (pointer,) in sql.query("SELECT pointer FROM texts")}


def noise(seed, size=400_000):
    return random.Random(seed).randbytes(size).hex()


@pytest.fixture
def sql(home, database):
    return databases_of(home).archive


def test_cleanup_previews_then_deletes_only_what_nothing_live_holds(sql, cli):
    store(sql, "cv_old", ["alone", "shared"], 40)
    live = store(sql, "cv_new", ["shared", "fresh"], 1)
    preview = json.loads(cli("archive", "cleanup", "--json").stdout)
    assert (preview["conversations"], preview["texts"], len(stored(sql))) == (["cv_old"], 1, 3)
    assert json.loads(cli("archive", "cleanup", "--apply", "--json").stdout) == preview | {"applied": True}
    assert stored(sql) == set(live)
    assert [it["id"] for it in json.loads(cli("archive", "list", "--json").stdout)["conversations"]] == ["cv_new"]


def test_a_conversation_keeps_what_it_inherited_from_an_expired_capsule(rig, sql):
    index = f"Index:\n{pointer_to('behind the index')}"
    named = store(sql, "capsule", [index, "behind the index", "never named"], 40)[:2]
    named += store(sql, "cv_old", ["recalled"], 40)
    agent = rig.start().agent("chat").user(f"Resume from\n{named[0]}")
    rig.say(Say("", [call("recall_context", id=named[2])]), Say("Done."))
    agent.ask()
    eventually(lambda: sql.query("SELECT 1 FROM turns"))
    eventually(lambda: pointer_to("never named") not in stored(sql))  # The gateway's own first sweep.
    assert stored(sql) >= set(named)
    assert not sql.query("SELECT 1 FROM conversations WHERE id = 'capsule'")


def test_a_recall_renews_a_capsule_for_a_conversation_without_a_transcript(rig, sql):
    kept = store(sql, "cap_1", ["the plan", "not yet recalled"], 20)
    store(sql, "cap_2", ["idle"], 20)
    agent = rig.start().agent("responses", extra={"store": True}).user("Hello")
    agent.ask()
    agent.history = []
    rig.say(Say("", [call("recall_context", id=kept[0])]), Say("Done."))
    agent.user(f"Resume from {kept[0]}").ask(previous_response_id=agent.response_id)
    assert agent.row.recalls == 1
    apply_cleanup(sql, plan_cleanup(sql, validated({"retention": "10d"})))
    assert stored(sql) == set(kept)


def test_a_secret_that_was_only_typed_can_be_found_and_forgotten(rig, sql, cli):
    agent = rig.start().agent("chat").user('My password is "hünter2".').read_files(1)
    eventually(lambda: sql.query("SELECT 1 FROM turns"))
    [match] = json.loads(cli("archive", "search", '"HÜNTER2"', "--json").stdout)["matches"]
    assert match["held_by"] == [agent.row.conversation]
    cli("archive", "forget", *match["held_by"])
    assert cli("archive", "search", "hünter2").stdout == "No archived text holds that phrase.\n"


def test_the_quota_takes_the_least_recently_used_and_spares_what_is_in_use(sql):
    pointers = [store(sql, f"cv_{age}", [noise(age)], age)[0] for age in (1, 2, 3, 4)]
    apply_cleanup(sql, plan_cleanup(sql, validated({"quota": "1MB"})))
    assert stored(sql) == set(pointers[:2])
    in_use = store(sql, "cv_now", [noise(9, 2_000_000)], 0)
    apply_cleanup(sql, plan_cleanup(sql, validated({"quota": "1MB"})))
    assert stored(sql) == set(in_use)


def test_a_conversation_that_resumes_during_a_cleanup_stays_whole(sql):
    pointers = store(sql, "cv_old", ["text"], 40)
    plan = plan_cleanup(sql, validated({}))
    sql.write([("UPDATE conversations SET last_used = ?", [(time.time(),)])])
    apply_cleanup(sql, plan)
    assert (plan.texts, stored(sql)) == (1, set(pointers))


def test_forget_removes_a_conversation_with_its_links_and_the_file_shrinks(home, cli):
    sql = in_files(home).archive
    store(sql, "cv_1", [*map(noise, range(10)), "shared"], 0)
    kept = store(sql, "cv_2", ["shared"], 0) + store(sql, "cv_1", ["another caller's"], 0, "ann")
    States(sql).save("local", "rs_1", WIRES["responses"], {LINK_KEY: Link("cv_1", "resp_1", (), True)})
    assert file_size(sql) > 4_000_000
    assert "--caller" in cli("archive", "forget", "cv_1").stderr
    assert json.loads(cli("archive", "forget", "cv_1", "--caller", "local", "--json").stdout) == {
        "deleted": 10,
        "shared": 1,
    }
    assert (stored(sql), sql.query("SELECT 1 FROM states")) == (set(kept), [])
    assert file_size(sql) < 200_000


def test_forgetting_a_caller_leaves_nothing_of_theirs_and_all_of_the_others(sql, cli):
    kept = store(sql, "cv_1", ["both have this"], 0, "ann")
    store(sql, "cv_1", ["both have this", "a secret"], 0, "bob")
    store(sql, "cap_1", ["a capsule"], 0, "bob")
    Archive(sql, "bob").put(["held by no conversation"], "cv_gone")
    States(sql).save("bob", "rs_1", WIRES["responses"], {LINK_KEY: Link("cv_1", "resp_1", (), True)})
    for slip in ([], ["--caller", "bo"], ["--caller", ""], ["", "--caller", "bob"]):
        assert cli("archive", "forget", *slip).returncode > 0
    forgot = json.loads(cli("archive", "forget", "--caller", "bob", "--json").stdout)
    assert (forgot["conversations"], forgot["deleted"]) == (2, 4)
    for table in ("texts", "holds", "conversations", "states", "turns"):
        assert not sql.query(f"SELECT 1 FROM {table} WHERE scope = 'bob'")
    assert Archive(sql, "ann").get(kept[0]) == "both have this"


def test_search_finds_lines_and_verify_finds_damage(sql, cli):
    found, damaged = store(sql, "cv_1", ["first\nThe NEEDLE \x1b[2J is here", "other"], 0)
    store(sql, "cv_2", ["needle"], 0, "ann")
    said = cli("archive", "search", "needle", "--caller", "local").stdout
    assert said == f"{found}:2: The NEEDLE \ufffd[2J is here\nHeld by: cv_1\n"
    assert cli("archive", "verify").returncode == 0
    sql.write([("UPDATE texts SET body = ? WHERE pointer = ?", [(b"junk", damaged)])])
    verified = cli("archive", "verify")
    assert (verified.returncode, damaged in verified.stdout, found in verified.stdout) == (1, True, False)


def test_search_lists_every_place_of_a_phrase_and_each_holder_first(sql, cli):
    [full] = store(sql, "cv_1", ["key=S3CR.ET\n" * 3 + "s3crxet\n" + f"s3cr.et {'-' * 99} s3cr.et"], 0)
    [other] = store(sql, "cv_2", ["Some longer text that has s3cr.et only once."], 0)
    matches = json.loads(cli("archive", "search", "s3cr.et", "--json").stdout)["matches"]
    assert [(match["pointer"], match["line"]) for match in matches] == [
        (full, 1),
        (other, 1),
        *[(full, line) for line in (2, 3, 5, 5)],
    ]
    assert "Held by: cv_1 cv_2\nThere are more" in cli("archive", "search", "s3cr.et", "--limit", "2").stdout


def test_search_falls_back_on_the_words_and_keeps_those_apart_from_exact_matches(sql, cli):
    weak, strong, _ = store(sql, "cv_1", ["a connection", "start\nThe pool refused two connections.", "other"], 0)
    found = json.loads(cli("archive", "search", "connection refused", "--json").stdout)
    assert found["matches"] == []
    assert [(match["pointer"], match["line"]) for match in found["related"]] == [(strong, 2), (weak, 1)]
    assert cli("recall", f"{strong}@6").stdout == "The pool refused two connections."
