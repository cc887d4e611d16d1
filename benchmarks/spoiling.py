"""Sound input for the fuzzer, and ways to spoil it."""

import json
from collections.abc import Iterator
from random import Random
from typing import Any

from cortex.model.conversation import Call, Result
from cortex.model.prompt import Tool, Usage
from gateway.demo.answers import BODIES, Answer, Say
from gateway.wire import WIRES
from gateway.wire.jsonio import Json, dumps, loads

READ = "read"
_ARGUMENTS = '{"path": "a\\u00e9.txt", "lines": [1, 2.0e1], "all": true}'
SAYS = (
    Say("It is done.", thinking="Hm."),
    Say("Reading.", [Call("a", READ, _ARGUMENTS), Call("b", READ, "{'path': 'x', all: True, lines: '[3]',}")], "Hm."),
    Say("Looking.", [Call("r", "recall_context", '{"query": "file", "id": "rc_aaaaaaaaaa"}')]),
    Say(calls=[Call("r", "recall_context", '{"query": "file"}'), Call("c", READ, '```json\n{"path": "x"}\n```')]),
    Say(calls=[Call("u", "unknown", "{}")]),
    Say(f'<tool_call>{{"name": "read", "arguments": {_ARGUMENTS}}}</tool_call>'),
    Say("<function=read><parameter=path>x</parameter><parameter=lines>[1]</parameter></function>"),
    Say(f'```json\n[{{"name": "read", "parameters": {_ARGUMENTS}}}]\n```', cut_off=True),
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "lines": {"type": "array", "items": {"type": "integer"}},
        "all": {"type": "boolean"},
    },
    "required": ["path"],
}
_VALUES: tuple[Any, ...] = (
    *(None, True, 0, -1, 7, 1.5, 10**30, 10**400, "", "x", "7", "\ud800", "\0", "text", "tool_use", "message"),
    *([], [None], [7], ["x"], [[]], [{}], {}, {"type": "text"}, {"x": 1}, loads("[" * 400 + "]" * 400)),
)
_PIECES = (
    *"{}[]\"'\\,:|<>\n\r\0-0.é\ud800\u2028²٣",
    *("\\u", "\\ud800", "1e999", "1e" + "9" * 30, "9" * 5_000, "NaN", "[" * 2_000, "```", "null", "[L1]", " | ", "//"),
)


def conversation(format_name: str, rounds: int) -> Json:
    """An agent's request in this format."""
    wire = WIRES[format_name]
    items: list[Json] = [{"role": "user", "content": "Build an importer. Never touch the vendor folder."}]
    for number in range(rounds):
        call = Call(f"call_{number}", READ, json.dumps({"path": f"file{number}.py"}))
        say = Say("I decided to use SQLite because it is small. Batching didn't work.", [call], "Next.")
        items += wire.history(BODIES[format_name](Answer(say, str(number), "scripted", Usage(), "signature")))
        text = f"ValueError: file {number} holds the name some_value_{number}\n" * 60
        items.append(wire.write_result(Result(call.id, text)))
    marker = {"cache_control": {"type": "ephemeral"}}
    options: dict[str, Json] = {
        "chat": {"tool_choice": "auto", "n": 1, "response_format": {"type": "text"}},
        "messages": {"tool_choice": {"type": "auto"}, "system": [{"type": "text", "text": "Be brief."} | marker]}
        | marker,
        "responses": {"instructions": "Be brief.", "previous_response_id": None, "text": {"format": {"type": "text"}}},
    }
    tools = [wire.write_tool(Tool(READ, _SCHEMA))]
    return {"model": "scripted", wire.history_field: items, "tools": tools, wire.output_limit_field: 99} | options[
        format_name
    ]


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def spoil_text(chance: Random, text: str) -> str:
    for _ in range(chance.randint(1, 3)):
        start, other = chance.randint(0, len(text)), chance.randint(0, len(text))
        inserted = chance.choice(["", chance.choice(_PIECES), chance.choice(_PIECES), text[other : other + 20]])
        text = text[:start] + inserted + text[start + chance.choice([0, 0, 1, 1, 5, 50]) :]
    return text


def spoil_bytes(chance: Random, data: bytes) -> bytes:
    return spoil_text(chance, data.decode("latin-1")).encode(chance.choice(["utf-8", "latin-1"]), "replace")


def spoil_json(chance: Random, value: Any) -> bytes:
    """Mostly valid JSON of the wrong shape, which gets further than broken syntax does."""
    places = list(_places(copy := loads(dumps(value))))
    if not places or chance.random() < 0.1:
        return spoil_bytes(chance, dumps(value))
    holder, key = chance.choice(places)
    if (kind := chance.random()) < 0.15:
        del holder[key]
    elif kind < 0.3 and isinstance(holder[key], str):
        holder[key] = spoil_text(chance, holder[key])
    else:
        holder[key] = chance.choice(_VALUES)
    return json.dumps(copy).encode()
