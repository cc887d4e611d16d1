import gzip
import json
import os

import pytest

from cortex.model.conversation import Call, Result, Role, plain_text
from gateway import files
from gateway.errors import InputError
from gateway.transcripts import find_logs, read_transcript, read_transcripts

CHAT = [
    {"role": "user", "content": "Grüße\u2028list it", "ts": 1_700_000_000},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "ls", "arguments": '{"dir": "src"}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": "a.py"},
]
MESSAGES = [
    CHAT[0],
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "ls", "input": {"dir": "src"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "a.py"}]},
]
RESPONSES = [
    CHAT[0],
    {"type": "function_call", "call_id": "c", "name": "ls", "arguments": '{"dir": "src"}'},
    {"type": "function_call_output", "call_id": "c", "output": "a.py"},
]
SAID = ["Grüße\u2028list it", "src", "a.py"]


def jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def said(messages):
    return ["+".join(map(plain_text, message.parts)) for message in messages]


@pytest.fixture
def read(tmp_path):
    def run(content, name="log.jsonl"):
        content = (
            jsonl(content)
            if isinstance(content, list)
            else json.dumps(content)
            if isinstance(content, dict)
            else content
        )
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_transcript(tmp_path / name)

    return run


@pytest.mark.parametrize(("wire", "items"), [("chat", CHAT), ("messages", MESSAGES), ("responses", RESPONSES)])
def test_each_wire_format_reads_alike_however_it_is_saved(read, wire, items):
    body = {"input" if wire == "responses" else "messages": items}
    windows = ("\ufeff" + jsonl(items)).replace("\n", "\r\n\r\n")
    for content in (items, body, json.dumps(items, indent=2), windows, gzip.compress(jsonl(items).encode())):
        transcript = read(content)
        assert (transcript.format, said(transcript.messages)) == (wire, SAID)
        assert transcript.messages[0].time == 1_700_000_000


def test_a_body_gives_its_system_text_tools_and_model(read):
    transcript = read({"model": "m", "system": "Be kind", "tools": [{"name": "ls"}], "messages": MESSAGES})
    assert (transcript.model, transcript.tools) == ("m", ({"name": "ls"},))
    assert (transcript.messages[0].role, transcript.messages[0].text) == (Role.SYSTEM, "Be kind")


def test_a_last_line_that_is_still_being_written_is_left_out(read):
    assert said(read(jsonl(CHAT).encode() + '{"role": "user", "content": "ü'.encode()[:-1]).messages) == SAID


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (jsonl(CHAT[:1]) + "{oops\n" + jsonl(CHAT[1:]), "line 2: not valid JSON"),
        ('{\n"messages": [\n{"role": "user",, }]}', "line 3: not valid JSON"),
        (jsonl([*CHAT, {"content": "who?"}]), "line 4: .*role. is missing"),
        (jsonl([*CHAT, {"role": "user", "content": 7}]), "line 4: not a valid message"),
        (jsonl([*CHAT, 7]), "line 4: expected a JSON object"),
        (jsonl(CHAT).encode() + b'{"role": "user", "content": "\xfc"}\n', "line 4: not UTF-8"),
        (json.dumps([*CHAT, {"role": "bot", "content": "hi"}]), "item 4: .*the role 'bot'"),
        ("", "the file is empty"),
        ("[" * 100_000, "nested too deeply"),
        (gzip.compress(jsonl(CHAT).encode(), mtime=0)[:-12], "damaged gzip"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_a_message_with_its_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_gzip_bomb_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="more than the limit of 1 MiB"):
        read(gzip.compress(bytes(2 << 20)))


def test_labelled_text_is_a_chat_and_other_files_are_documents(read):
    text = "User: hello\n```\nAssistant: quoted\n```\n**Assistant:** hi\nthere\n"
    assert said(read(text, "chat.md").messages) == ["hello\n```\nAssistant: quoted\n```", "hi\nthere"]
    for content, name in ((text, "prompt.py"), ('{"name": "pkg"}', "package.json"), ("user: root\n", "notes.txt")):
        transcript = read(content, name)
        assert (transcript.format, said(transcript.messages)) == ("text", [content])


def claude(uuid, parent, role, content, reply=None, **extra):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 900}
    message = {"role": role, "content": content} | ({"id": reply, "model": "m", "usage": usage} if reply else {})
    head = {"uuid": uuid, "parentUuid": parent, "type": role, "timestamp": "2025-01-01T00:00:00Z"}
    return head | {"message": message} | extra


def test_claude_code_follows_the_surviving_branch_and_joins_split_replies(read):
    def call(name):
        return [{"type": "tool_use", "id": name, "name": "Read", "input": {"path": name}}]

    def result(name):
        return [{"type": "tool_result", "tool_use_id": name, "content": f"in {name}"}]

    transcript = read(
        [
            {"type": "summary", "summary": "A title", "leafUuid": "z"},
            claude("0", None, "user", "injected", isMeta=True),
            claude("1", "0", "user", "read both"),
            claude("2", "1", "assistant", call("a"), "r1"),
            claude("3", "2", "assistant", call("b"), "r1"),
            claude("4", "3", "user", result("b")),
            claude("5", "2", "user", result("a")),
            claude("6", "5", "assistant", "done", "r2"),
            claude("7", "6", "user", "rewound"),
            claude("8", "6", "user", "kept"),
            {
                "type": "system",
                "subtype": "compact_boundary",
                "uuid": "9",
                "parentUuid": None,
                "logicalParentUuid": "8",
            },
            claude("10", "9", "user", "summary", isCompactSummary=True),
            claude("11", "never-written", "assistant", "after", "r3"),
            claude("12", None, "user", "a sub-agent's", isSidechain=True),
        ]
    )
    assert said(transcript.messages) == ["injected", "read both", "a+b", "in b+in a", "done", "kept", "after"]
    assert said(transcript.history_before(6)) == ["summary"]
    assert transcript.history_before(4) == transcript.messages[:4]
    assert (transcript.messages[0].role, transcript.messages[0].time) == (Role.SYSTEM, 1_735_689_600)
    assert (transcript.format, transcript.model, transcript.first_input_tokens) == ("claude-code", "m", 905)


def test_codex_skips_screen_events_and_honours_rollbacks_and_compaction(read):
    def item(role, text):
        return {"type": "response_item", "payload": {"type": "message", "role": role, "content": text}}

    def event(kind, **fields):
        return {"type": "event_msg", "payload": {"type": kind, **fields}}

    transcript = read(
        [
            {"type": "session_meta", "payload": {"base_instructions": {"text": "rules"}}},
            item("user", "<environment_context>x</environment_context>"),
            {"type": "turn_context", "payload": {"model": "m"}},
            item("user", "one"),
            event("user_message", message="one"),
            event("token_count", info=None),
            item("assistant", "first"),
            event("token_count", info={"last_token_usage": {"input_tokens": 70}}),
            item("user", "undone"),
            item("assistant", "undone too"),
            event("thread_rolled_back", num_turns=1),
            {"type": "compacted", "payload": {"message": "summary"}},
            item("user", "two"),
        ]
    )
    assert [message.role for message in transcript.messages] == ["system", "system", "user", "assistant", "user"]
    assert said(transcript.history_before(5)) == ["rules", "one", "summary", "two"]
    assert (transcript.model, transcript.first_input_tokens) == ("m", 70)


def test_pi_follows_its_tree(read):
    def entry(key, parent, role, content, **extra):
        return {
            "type": "message",
            "id": key,
            "parentId": parent,
            "message": {"role": role, "content": content, **extra},
        }

    transcript = read(
        [
            {"type": "session", "version": 3, "id": "s", "cwd": "/"},
            entry("a", None, "user", "go"),
            entry("b", "a", "assistant", "abandoned"),
            entry("c", "a", "assistant", [{"type": "toolCall", "id": "t", "name": "ls", "arguments": {"d": "x"}}]),
            entry("d", "c", "toolResult", "no", toolCallId="t", isError=True),
            entry("e", "d", "assistant", "half", stopReason="aborted"),
            {"type": "compaction", "id": "f", "parentId": "e", "summary": "so far", "firstKeptEntryId": "c"},
        ]
    )
    assert said(transcript.messages) == ["go", "x", "no"]
    assert transcript.messages[2].results == [Result("t", "no", is_error=True)]
    assert [text.split("\n")[-1] for text in said(transcript.history_before(3))] == ["so far", "x", "no"]


def test_a_chatgpt_export_holds_many_conversations_and_one_can_be_chosen(tmp_path):
    def node(parent, role, text, recipient="all"):
        message = {"author": {"role": role}, "content": {"parts": [text]}, "recipient": recipient}
        return {"parent": parent, "message": message}

    mapping = {
        "root": {"parent": None, "message": None},
        "q": node("root", "user", "sum it"),
        "call": node("q", "assistant", "1+1", "python"),
        "out": node("call", "tool", "2"),
        "regenerated": node("q", "assistant", "no"),
    }
    path = tmp_path / "conversations.json"
    path.write_text(
        json.dumps([{"mapping": mapping, "current_node": leaf} for leaf in ("regenerated", "out")]), "utf-8"
    )
    assert [said(each.messages) for each in read_transcripts(path)] == [["sum it", "no"], ["sum it", "1+1", "2"]]
    _, call, result = read_transcript(tmp_path / "conversations.json#2").messages
    assert (call.calls, result.results) == ([Call("call", "python", "1+1", freeform=True)], [Result("call", "2")])
    for name in ("conversations.json", "conversations.json#3"):
        with pytest.raises(InputError, match="holds 2 conversation"):
            read_transcript(tmp_path / name)


def test_user_messages_are_command_output_only_where_the_file_says_so(read):
    turns = [
        ("user", "task"),
        ("assistant", "ls"),
        ("user", "a.py"),
        ("assistant", "rm"),
        ("user", "Interrupted by user"),
    ]
    items = [{"role": role, "content": text} for role, text in turns]
    mini = read({"trajectory_format": "mini-swe-agent-1", "messages": items})
    assert [message.role for message in mini.messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert mini.messages[2].results == [Result("", "a.py")]
    swe = read({"trajectory": [], "history": [{"role": "user", "content": "demo", "is_demo": True}, *items[:3]]})
    assert [message.role for message in swe.messages] == ["system", "user", "assistant", "tool"]
    assert read({"messages": items}).messages[2].role is Role.USER


def test_logs_are_found_in_each_tools_home_newest_first(tmp_path, monkeypatch):
    homes = {"CLAUDE_CONFIG_DIR": "projects/p", "CODEX_HOME": "sessions/2025/01", "PI_CODING_AGENT_DIR": "sessions/p"}
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    logs = [tmp_path / variable / folder / "log.jsonl" for variable, folder in homes.items()]
    for age, (variable, log) in enumerate(zip(homes, logs, strict=True)):
        monkeypatch.setenv(variable, str(tmp_path / variable))
        log.parent.mkdir(parents=True)
        log.touch()
        os.utime(log, (1_000 - age, 1_000 - age))
    assert find_logs() == logs


def test_settings_with_comments_are_text(tmp_path):
    (path := tmp_path / "tsconfig.json").write_text('{\n  // Be strict.\n  "strict": true,\n}\n', encoding="utf-8")
    assert "Be strict." in read_transcript(path).messages[0].text


def test_a_markdown_export_with_a_heading_for_each_turn_is_a_chat(tmp_path):
    (path := tmp_path / "chat.md").write_text("## User\n\nHi\n\n## Assistant\n\nHello\n## User guide", encoding="utf-8")
    said = [(message.role, message.text) for message in read_transcript(path).messages]
    assert said == [("user", "Hi"), ("assistant", "Hello\n## User guide")]
