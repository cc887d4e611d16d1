"""Made-up logs, as Claude Code, Codex and opencode write them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

START = datetime(2026, 6, 1, 9, tzinfo=UTC).timestamp()


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def save(path, lines):
    """Bytes are written as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in lines))
    return path


def listing(seed, rows=40):
    return "\n".join(f"bay {seed} slot {row}: the box holds {row * 3 + seed} spare bolts" for row in range(rows))


class ClaudeLog:
    """Its counts are those of a working cache, at a token for three characters."""

    def __init__(self, ask="Count the bolts.", name="s1", lifetime="5m", **fields):
        self.lines, self.last, self.now, self.replies = [], None, 0, 0
        self.name, self.lifetime = name, lifetime
        self.fields = {"sessionId": name, "cwd": "/srv/depot", "gitBranch": "main"} | fields
        self.size, self.cached = 10_000, 0
        self.user(ask)

    def add(self, kind, **fields):
        self.now += 1
        head = {"parentUuid": self.last, "uuid": f"{self.name}-{len(self.lines)}", "timestamp": stamp(self.now)}
        self.lines.append(self.fields | head | {"type": kind} | fields)
        self.last = head["uuid"]
        return self

    def user(self, content, **fields):
        self.size += len(json.dumps(content)) // 3
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, block, model="claude-opus-4-6", **counts):
        self.replies += 1
        written = self.size - self.cached
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": self.cached,
            "cache_creation_input_tokens": written,
            "cache_creation": {f"ephemeral_{self.lifetime}_input_tokens": written},
            "output_tokens": 20,
        }
        self.cached, self.size = self.size, self.size + 20
        body = {"id": f"msg_{self.name}_{self.replies:020}", "role": "assistant", "model": model, "content": [block]}
        return self.add("assistant", message=body | {"usage": usage | counts})

    def say(self, text="Done.", **more):
        return self.reply({"type": "text", "text": text}, **more)

    def work(self, rounds, rows=40, pause=0, **more):
        for _ in range(rounds):
            number = self.replies
            call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": f"cat bay{number}"}}
            self.reply(call, **more)
            self.now += pause
            if pause > {"5m": 300, "1h": 3600}[self.lifetime]:
                self.cached = 0
            self.user([{"type": "tool_result", "tool_use_id": call["id"], "content": listing(number, rows)}])
        return self


def codex_header(name, **fields):
    return {"type": "session_meta", "payload": {"id": name, "cwd": "/srv/depot"} | fields}


def codex_item(**payload):
    return {"type": "response_item", "payload": payload}


def codex_says(role, text):
    return codex_item(type="message", role=role, content=text)


def codex_count(tokens, total):
    info = {
        "last_token_usage": {"input_tokens": tokens, "cached_input_tokens": tokens // 2, "output_tokens": 5},
        "total_token_usage": {"input_tokens": total},
    }
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


def codex_turn(ask, rounds, first=0):
    """`rounds + 1` requests, of 1,000 tokens more each."""
    lines = [{"type": "turn_context", "payload": {"model": "gpt-5.4"}}, codex_says("user", ask)]
    for number in range(first, first + rounds):
        lines += [
            codex_item(type="function_call", name="exec_command", arguments="{}", call_id=f"c{number}"),
            codex_item(type="function_call_output", call_id=f"c{number}", output=listing(number)),
            codex_count(1000 * (number + 1), number),
        ]
    return [*lines, codex_says("assistant", "Done."), codex_count(1000 * (first + rounds + 1), first + rounds)]


def stamped(lines, start=0, step=3):
    return [line | {"timestamp": stamp(start + at * step)} for at, line in enumerate(lines)]


def opencode_message(number, role, parts, **info):
    head = {"id": f"msg_{number:03}", "role": role, "time": {"created": (START + number) * 1000}}
    if role == "assistant":
        tokens = {"input": 100 * number, "output": 7, "reasoning": 3, "cache": {"read": 50, "write": 10}}
        head |= {"modelID": "gpt-5.4", "tokens": tokens}
    return {"info": head | info, "parts": parts}


def opencode_database(path, exports):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE session (id, directory, parent_id, revert, time_created, time_updated);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
        """)
        for at, export in enumerate(exports, 1):
            session = export["info"]["id"]
            row = session, export["info"]["directory"], at, at * 1000
            database.execute("INSERT INTO session VALUES (?, ?, NULL, NULL, ?, ?)", row)
            for message in export["messages"]:
                info = message["info"]
                row = info["id"], session, info["time"]["created"], json.dumps(info)
                database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
                for number, part in enumerate(message["parts"]):
                    database.execute("INSERT INTO part VALUES (?, ?, ?)", (number, info["id"], json.dumps(part)))
    return path
