"""Every request that a client made is read once, with its counts and the history that it carried."""

import gzip
import json
import random

import pytest

from archive.compression import zstd
from cortex.model.conversation import Role, plain_text
from cortex.model.prompt import Usage
from gateway.errors import InputError
from gateway.transcripts import Session, find_logs, logs_in, read_transcript, read_transcripts
from tests.support.logs import (
    START,
    ClaudeLog,
    codex_count,
    codex_header,
    codex_item,
    codex_says,
    codex_turn,
    opencode_database,
    opencode_message,
    save,
    stamp,
    stamped,
)


@pytest.fixture
def read(tmp_path):
    return lambda lines, name="log.jsonl": read_transcript(save(tmp_path / name, lines))


def said(messages):
    return ["+".join(map(plain_text, message.parts)) for message in messages]


def inputs(transcript):
    return [request.usage and request.usage.input for request in transcript.requests]


def test_a_claude_request_has_its_own_model_time_and_final_counts(read):
    log = ClaudeLog(lifetime="1h").say("first", output_tokens=1)
    body = log.lines[-1]["message"]
    log.add("assistant", message=body | {"usage": body["usage"] | {"output_tokens": 90}})
    log.user("more", cwd="/srv/depot/src", gitBranch="fix").say(model="claude-haiku-4-5")
    log.lines[-1]["gitBranch"] = "fix"
    transcript = read(log.lines)
    first, second = transcript.requests
    assert first.usage == Usage(input=10_006, cache_read=0, cache_write=10_006, output=90, long_cache_write=10_006)
    assert (first.model, first.time, said(first.reply)) == ("claude-opus-4-6", START + 1, ["first+first"])
    assert (second.model, said(second.history)) == ("claude-haiku-4-5", ["Count the bolts.", "first+first", "more"])
    assert transcript.session == Session("claude-code", "s1", "/srv/depot", "fix")
    assert (transcript.session.project, Session(folder="D:\\work\\shop").project) == ("depot", "shop")


def test_requests_before_a_clear_and_on_an_abandoned_branch_count(read):
    log = ClaudeLog("old").say("a")
    log.last = None
    fork = log.user("new").say("b").last
    log.user("rewound").say("c").last = fork
    transcript = read(log.user("kept").say("d").lines)
    histories = [["old"], ["new"], ["new", "b", "rewound"], ["new", "b", "kept"]]
    assert [said(request.history) for request in transcript.requests] == histories
    assert said(transcript.messages) == ["new", "b", "kept", "d"]


@pytest.mark.parametrize(("progress", "failed", "kept"), [("agent", 0, True), ("hook", 1, True), ("hook", 0, False)])
def test_a_prompt_that_hangs_on_old_progress_is_a_rewind_only_after_a_hook(read, progress, failed, kept):
    log = ClaudeLog().say()
    stray = log.add("progress", data={"type": f"{progress}_progress"}).last
    log.user("Never deploy.").say()
    if failed:
        log.add("system", subtype="api_error")
    log.last = stray
    assert ("Never deploy." in said(read(log.user("again").say().lines).messages)) is kept


@pytest.mark.parametrize("seed", range(5))
def test_a_result_that_is_written_before_its_call_changes_nothing(read, seed):
    lines = ClaudeLog().work(8).say().lines
    expected = [said(request.history) for request in read(lines).requests]
    for at in random.Random(seed).sample(range(1, len(lines) - 1, 2), 3):
        lines[at], lines[at + 1] = lines[at + 1], lines[at]
    assert [said(request.history) for request in read(lines).requests] == expected


def test_replies_that_share_one_id_are_told_apart_by_their_counts(read):
    lines = ClaudeLog().work(3).lines
    for line in lines[1::2]:
        line["message"]["id"] = "same"
    assert [len(request.history) for request in read(lines).requests] == [1, 3, 5]


def test_claude_counts_in_quotes_are_counts(read):
    lines = ClaudeLog(lifetime="1h").work(2).say().lines
    quoted = json.loads(json.dumps(lines), parse_int=str)
    assert [request.usage for request in read(quoted).requests] == [request.usage for request in read(lines).requests]


def test_a_line_without_its_input_count_is_no_request_of_its_own(read):
    *opening, first = ClaudeLog().say("One.", input_tokens=7).lines
    second = first | {"uuid": "next", "parentUuid": first["uuid"]}
    first["message"] = first["message"] | {"usage": first["message"]["usage"] | {"input_tokens": None}}
    assert (
        inputs(read([*opening, first, second])) == inputs(read([*opening, second | {"parentUuid": "s1-0"}])) != [None]
    )


def test_pi_knows_a_message_by_its_shape(read):
    entry = {"type": "Message", "message": {"role": "user", "content": "Count the bolts."}}
    assert said(read([{"type": "session", "cwd": "/srv"}, entry]).messages) == ["Count the bolts."]


def test_a_micro_compaction_clears_results_for_later_requests_only(read):
    log = ClaudeLog().work(2, rows=1)
    log.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["t0"]})
    transcript = read(log.say().lines)
    assert "spare bolts" in said(transcript.requests[1].history)[2]
    assert ["cleared" in text for text in said(transcript.requests[2].history)] == [False, False, True, False, False]
    assert "cleared" not in "".join(said(transcript.messages))
    assert transcript.history_before(5) == transcript.requests[2].history


def test_a_compaction_keeps_the_segment_that_it_names(read):
    log = ClaudeLog().say("old").user("recent").say("answer")
    segment = {"headUuid": log.lines[2]["uuid"], "tailUuid": log.last}
    boundary = {"logicalParentUuid": log.last, "parentUuid": None, "compactMetadata": {"preservedSegment": segment}}
    log.add("system", subtype="compact_boundary", **boundary).user("summary", isCompactSummary=True).user("go").say()
    assert said(read(log.lines).requests[-1].history) == ["summary", "recent", "answer", "go"]


def queue(operation, **fields):
    return {"type": "queue-operation", "operation": operation, "timestamp": stamp(3), **fields}


QUEUED = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Stop."}}


@pytest.mark.parametrize(
    "lines",
    [
        [QUEUED],
        [queue("enqueue", content="Stop."), queue("remove")],
        [queue("enqueue", content="Stop."), queue("remove"), QUEUED],
    ],
)
def test_what_is_typed_mid_turn_is_the_users_once(read, lines):
    log = ClaudeLog().work(1)
    log.lines += [*lines, queue("enqueue", content="<task-notification>over"), queue("remove")]
    history = read(log.say().lines).requests[-1].history
    assert [(each.role, each.text) for each in history[3:]] == [
        ("user", "Stop."),
        ("system", "<task-notification>over"),
    ]


def test_a_subagent_has_the_same_ids_in_its_own_file_and_in_progress_lines(read):
    agent, main = ClaudeLog("Look.", "agent", isSidechain=True).work(2), ClaudeLog().work(1)
    for line in agent.lines:
        reported = {key: line[key] for key in ("type", "uuid", "timestamp", "message")}
        main.add("progress", data={"type": "agent_progress", "agentId": "a1", "message": reported})
    own, parent = read(agent.lines), read(main.say().lines)
    copies = [request for request in parent.requests if request.thread == "a1"]
    assert [(each.id, each.maybe_copy) for each in copies] == [(each.id, True) for each in own.requests]
    assert said(copies[1].history) == said(own.requests[1].history)
    assert (own.session.is_subagent, parent.session.is_subagent, len(parent.messages)) == (True, False, 4)


@pytest.mark.parametrize(
    ("damage", "requests"),
    [
        (lambda line: line, 4),  # Two records on a line.
        (lambda line: b"\0" * 999 + line + b"\n", 4),
        (lambda line: line[:90] + "ü".encode()[:1] + b"\n", 3),
        (lambda line: b"\0" * 999 + b"\n", 3),
        (lambda line: b'{"type": "assistant", "message": 7}\n', 3),
    ],
)
def test_a_damaged_line_costs_at_most_that_line_and_gives_a_notice(read, damage, requests):
    lines = ClaudeLog().work(4).lines
    lines[3] = damage(json.dumps(lines[3]).encode())
    transcript = read(lines)
    assert (len(transcript.requests), transcript.messages[0].text) == (requests, "Count the bolts.")
    assert ["log.jsonl, line 4: " in notice for notice in transcript.notices] == [True]


def test_a_log_in_another_encoding_is_refused(read):
    lines = ClaudeLog().say().user("Grüße").lines
    with pytest.raises(InputError, match="line 3: not UTF-8"):
        read([json.dumps(line, ensure_ascii=False).encode("latin-1") + b"\n" for line in lines])


def test_a_log_reads_alike_packed_or_as_a_list(read, tmp_path):
    lines = ClaudeLog().work(3).lines
    plain = save(tmp_path / "plain", lines).read_bytes()
    frames = zstd.compress(plain[:500]) + zstd.compress(plain[500:])
    for content in (gzip.compress(plain), frames, json.dumps(lines, indent=1).encode(), b"\xef\xbb\xbf" + plain):
        assert inputs(read([content], "log.jsonl.zst")) == inputs(read(lines))
    with pytest.raises(InputError, match="damaged zstd"):
        read([frames[:4] + b"\xff" * 50])


CALL = codex_item(type="function_call", name="ls", arguments="{}", call_id="c")
OUTPUT = codex_item(type="function_call_output", call_id="c", output="a.py")
ANSWER = codex_says("assistant", "Done.")
ONE, TWO = codex_count(100, 100), codex_count(200, 300)
RECORD = {"type": "token_usage_record", "payload": {"usage": ONE["payload"]["info"]["last_token_usage"]}}


@pytest.mark.parametrize(
    "lines",
    [
        [CALL, OUTPUT, ONE, ANSWER, TWO],
        [CALL, ONE, OUTPUT, ONE, ANSWER, TWO, TWO],
        [ONE, CALL, OUTPUT, TWO, ANSWER],
        [CALL, OUTPUT, CALL, OUTPUT, ONE, ANSWER, TWO],
        [CALL, RECORD, OUTPUT, ONE, ANSWER, TWO],
    ],
)
def test_codex_counts_go_to_their_replies_in_whatever_order_a_version_writes_them(read, lines):
    transcript = read([codex_header("p", git={"branch": "main"}), codex_says("user", "go"), *lines])
    assert inputs(transcript) == [100, 200]
    assert [said(request.history)[-1] for request in transcript.requests] == ["go", "a.py"]
    assert transcript.session == Session("codex", "p", "/srv/depot", "main")


def test_codex_requests_that_were_rolled_back_count(read):
    undo = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    transcript = read([codex_header("p"), *codex_turn("undone", 1), undo, *codex_turn("kept", 0, first=5)])
    assert (inputs(transcript), said(transcript.requests[-1].history)) == ([1000, 2000, 6000], ["kept"])


def test_a_codex_fork_has_its_parents_ids_and_a_lookalike_session_has_not(read):
    parent = [codex_header("p"), *codex_turn("go", 2)]
    fork = [codex_header("f", forked_from_id="p"), *parent, *codex_turn("on", 0, first=7)]
    twin = [codex_header("t"), *parent[1:]]
    ids = [
        {each.id for each in read(stamped(log, start)).requests} for log, start in ((parent, 0), (fork, 99), (twin, 0))
    ]
    assert (len(ids[0]), len(ids[1] - ids[0]), len(ids[2] - ids[0])) == (3, 1, 3)


def test_what_codex_writes_in_the_users_name_is_system_text(read):
    lines = [codex_header("p"), codex_says("user", "<recommended_plugins>\nMaps"), codex_says("user", "<b>mine</b>")]
    assert [message.role for message in read(lines).messages] == [Role.SYSTEM, Role.USER]


def test_pi_bills_an_aborted_reply_but_does_not_send_it_back(read):
    def entry(role, content, **fields):
        return {"type": "message", "message": {"role": role, "content": content, **fields}}

    usage = {"input": 1, "cacheRead": 20, "cacheWrite": 300, "cacheWrite1h": 300, "output": 4}
    aborted, whole = read(
        [
            {"type": "session", "id": "s", "cwd": "/srv"},
            entry("user", "go"),
            entry("assistant", "half", stopReason="aborted", usage=usage),
            entry("assistant", [], stopReason="error", usage={"input": 0}),
            entry("assistant", "whole"),
        ]
    ).requests
    assert aborted.usage == Usage(input=321, cache_read=20, cache_write=300, output=4, long_cache_write=300)
    assert said(whole.history) == ["go"]


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tool(call, **times):
    state = {"status": "completed", "input": {"path": call}, "output": f"in {call}", "time": times}
    return {"type": "tool", "tool": "read", "callID": call, "state": state}


EXPORT = {
    "info": {"id": "ses_1", "directory": "/srv/depot"},
    "messages": [
        opencode_message(1, "user", [text("go"), text("a file", synthetic=True), text("no", ignored=True)]),
        opencode_message(2, "assistant", [tool("a", compacted=(START + 3.5) * 1000)]),
        opencode_message(3, "assistant", [text("done")]),
        opencode_message(4, "user", [{"type": "compaction"}]),
        opencode_message(5, "assistant", [text("so far")], summary=True),
        opencode_message(6, "user", [text("on")]),
        opencode_message(7, "assistant", [text("end")]),
    ],
}


def opencode_files(storage):
    for message in EXPORT["messages"]:
        name = message["info"]["id"]
        save(storage / f"message/ses_1/{name}.json", [message["info"]])
        for number, part in enumerate(message["parts"]):
            save(storage / f"part/{name}/prt_{number}.json", [part])
    return save(storage / "session/project/ses_1.json", [EXPORT["info"]])


def test_opencode_reads_alike_from_an_export_its_database_and_its_files(tmp_path):
    export, database = save(tmp_path / "export.json", [EXPORT]), opencode_database(tmp_path / "opencode.db", [EXPORT])
    for path in (export, database, tmp_path / "opencode.db#ses_1", opencode_files(tmp_path / "storage")):
        transcript = read_transcript(path)
        assert [said(request.history)[-2:] for request in transcript.requests] == [
            ["go", "a file"],
            ["a", "in a"],
            ["[Old tool result content cleared]", "done"],
            ["so far", "on"],
        ]
        assert transcript.requests[0].usage == Usage(input=260, cache_read=50, cache_write=10, output=10)
        assert said(transcript.messages) == ["go", "a file", "a", "in a", "done", "on", "end"]
        assert transcript.session == Session("opencode", "ses_1", "/srv/depot")


def test_an_opencode_message_of_an_unknown_role_is_not_taken_for_a_reply(tmp_path):
    export = EXPORT | {"messages": [opencode_message(1, "User", [{"type": "text", "text": "go"}])]}
    transcript = read_transcript(save(tmp_path / "export.json", [export]))
    assert not transcript.requests
    assert "neither the user's nor the assistant's" in transcript.notices[0]


def test_packed_logs_and_opencodes_sessions_are_found_once(tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    packed = save(tmp_path / "archived_sessions/rollout.jsonl.zst", [])
    old = opencode_files(tmp_path / "opencode/storage")
    assert set(find_logs()) == set(logs_in(tmp_path)) == {packed, old}
    opencode_database(tmp_path / "opencode/opencode.db", [EXPORT])
    assert find_logs() == sorted(logs_in(tmp_path)) == [packed, tmp_path / "opencode/opencode.db#ses_1"]


def test_another_programs_database_is_refused(tmp_path):
    with pytest.raises(InputError, match="not readable as a database of opencode"):
        read_transcripts(save(tmp_path / "other.db", [b"something else entirely"]))


@pytest.mark.parametrize(
    "record",
    [
        {"sessionId": "s", "projectHash": "p", "messages": [{"type": "gemini", "content": "Nine."}]},
        {"sessionId": "s", "parentUuid": None, "type": "user", "message": {"role": "user", "parts": [{"text": "Hi"}]}},
    ],
)
def test_the_logs_of_other_clients_are_not_taken_for_empty_ones_of_claude_code(read, record):
    assert read([record]).format == "text"
