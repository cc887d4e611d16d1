import json
from pathlib import Path

import pytest

from archive.pointer import pointers_in
from archive.store import Archive
from cortex.model.conversation import Conversation, Text
from gateway.storage.databases import HOME_CALLER, databases_of
from gateway.storage.snapshots import Snapshot, save_snapshot
from gateway.transcripts import read_transcript

MESSAGES = [
    {"role": "user", "content": "Move the shop to the new host. Never restart the database. password=tulip4u2"},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "sh", "arguments": '{"command": "info"}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": "filler\n" * 500 + "the rack is number 41\n" + "filler\n" * 500},
    {"role": "assistant", "content": "I looked at the host."},
    {"role": "user", "content": "Copy the images next."},
]
PCSF = "PCSF v1\n[L1]\nDECISION | Use SQLite | one file\nSEED: Ship it\n"


@pytest.fixture(autouse=True)
def transcript(tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps(MESSAGES), "utf-8")
    return tmp_path / "chat.json"


def test_a_compiled_capsule_is_stable_verifies_and_reaches_what_it_leaves_out(cli, tmp_path, home):
    for folder, seed in (("a", "1"), ("b", "2")):
        done = cli("capsule", "compile", "chat.json", "--output", folder, env={"PYTHONHASHSEED": seed})
        assert "UNMEASURED" in done.stdout
    assert (tmp_path / "a/capsule.json").read_bytes() == (tmp_path / "b/capsule.json").read_bytes()
    assert json.loads(cli("capsule", "verify", "a", "chat.json", "--json").stdout)["verified"]
    prompt = cli("capsule", "resume", "a").stdout
    assert prompt == (tmp_path / "a/resume.md").read_text("utf-8")
    assert "number 41" not in prompt and "tulip4u2" not in prompt
    archive = Archive(databases_of(home).archive, HOME_CALLER)
    index = archive.get(pointers_in(prompt)[0])
    assert MESSAGES[2]["content"] in map(archive.get, pointers_in(index))

    edited = tmp_path / "b/capsule.json"
    edited.write_text(edited.read_text("utf-8").replace("Never restart", "Do restart"), "utf-8")
    assert cli("capsule", "verify", "b", "chat.json").returncode == 1
    assert "changed since it was compiled" in cli("capsule", "resume", "b").stderr
    assert "+ constraint: Do restart the database." in cli("capsule", "diff", "a", "b").stdout


def test_a_refusal_writes_nothing(cli, tmp_path, home):
    done = cli("capsule", "compile", "chat.json", "--budget", 40, "--output", "out")
    assert (done.returncode, "CAPSULE REFUSED" in done.stdout) == (3, True)
    assert not (tmp_path / "out").exists() and not (home / "archive.db").exists()


def test_a_model_adds_records(cli, tmp_path, home):
    record = {"kind": "finding", "text": "The host was inspected.", "quote": "I looked at the host."}
    (tmp_path / "answer").write_text(json.dumps({"records": [record]}), "utf-8")
    cli("capsule", "compile", "chat.json", "--output", "out", "--response-file", "answer", "--no-archive")
    assert "reworded: The host was inspected." in (tmp_path / "out/resume.md").read_text("utf-8")
    assert not (home / "archive.db").exists()


def test_a_conversation_from_the_archive_stands_in_for_a_file(cli, home, transcript):
    assert "found no conversation" in cli("capsule", "create", "--last").stderr
    conversation = Conversation.of(read_transcript(transcript).messages)
    snapshot = Snapshot(HOME_CALLER, conversation.family(), "m", conversation, (Text("Images copied."),))
    save_snapshot(databases_of(home).archive, snapshot)
    created = cli("capsule", "create", "--last").stdout
    assert "LAST_SAID: Images copied." in created
    assert cli("capsule", "create", snapshot.id).stdout == created


def test_pcsf_commands_form_a_pipeline(cli, tmp_path):
    created = cli("capsule", "create", "chat.json", "--goal", "Finish the move").stdout
    (tmp_path / "new.pcsf").write_bytes(("\ufeff" + created.replace("\n", "\r\n")).encode())
    assert cli("capsule", "check", "new.pcsf").returncode == 0
    stitched = cli("capsule", "stitch", "-", "new.pcsf", stdin=PCSF).stdout
    assert "Use SQLite" in stitched and "SEED: Finish the move" in stitched and "hops=1" in stitched
    assert "newer information wins" in cli("capsule", "resume", "-", stdin=stitched).stdout
    damaged = cli("capsule", "fit", "-", stdin=stitched.replace("SQLite", "MySQL"))
    assert (damaged.returncode, damaged.stdout, "integrity" in damaged.stderr) == (1, "", True)


def test_fit_lists_what_it_drops_and_leaves_room_for_the_stamp(cli):
    long = PCSF.replace("SEED", f"[L3]\nSTATE: {'x' * 1_110}\nSEED")
    assert "fit --for-stamp" in cli("capsule", "stamp", "-", stdin=long).stderr
    fitted = cli("capsule", "fit", "--for-stamp", "-", stdin=long)
    assert (fitted.stdout, fitted.stderr[:22]) == (PCSF, "dropped from L3: STATE")
    assert cli("capsule", "stamp", "-", stdin=fitted.stdout).stdout.startswith(f"{PCSF}INTEGRITY: crc32=")


def test_validate_names_the_line_and_rule_of_each_error(cli):
    done = cli("capsule", "validate", "--json", "-", stdin="PCSF v1\n[L1]\nno bars\nDECISION | café | -\n")
    errors = [(error["line"], error["rule"]) for error in json.loads(done.stdout)["errors"]]
    assert (done.returncode, errors) == (1, [(3, "entry"), (4, "ascii"), (4, "seed")])


def test_json_in_an_unknown_format_is_not_taken_for_a_request(cli):
    done = cli("capsule", "create", "-", stdin='{"events": [{"speaker": "me", "words": "hello"}]}')
    assert (done.returncode, "not a conversation in any known format" in done.stderr) == (2, True)


def test_verify_and_resume_say_when_the_texts_are_no_longer_archived(cli):
    capsule = json.loads(cli("capsule", "compile", "chat.json", "--output", "out", "--json").stdout)
    assert json.loads(cli("capsule", "verify", "out", "chat.json", "--json").stdout)["recallable"]
    assert cli("capsule", "resume", "out").stderr == ""
    assert cli("archive", "forget", capsule["id"]).returncode == 0
    verified = cli("capsule", "verify", "out", "chat.json")
    assert (verified.returncode, "not in the archive" in verified.stdout) == (0, True)
    resumed = cli("capsule", "resume", "out/resume.md")
    assert "not in the archive" in resumed.stderr and "Copy the images next." in resumed.stdout


def test_a_capsule_of_the_first_release_opens_verifies_and_resumes(cli):
    stored = Path(__file__).parents[1] / "fixtures/capsule-0.1.0"
    assert json.loads(cli("capsule", "inspect", stored, "--json").stdout)["names"] > 0
    assert cli("capsule", "verify", stored, stored / "session.jsonl").returncode == 0
    assert cli("capsule", "verify", stored, "chat.json").returncode == 1
    assert cli("capsule", "resume", stored).stdout == (stored / "resume.md").read_text("utf-8")
    assert cli("capsule", "check", stored / "state.pcsf").returncode == 0
