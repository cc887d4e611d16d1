"""A real gateway between a real SDK and the scripted provider, all on loopback."""

import copy
import json
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

import anthropic
import httpx
import openai

from cortex.model.conversation import Call
from gateway.access.secret import ensure_secret
from gateway.demo.answers import Say
from gateway.demo.provider import ScriptedProvider
from gateway.ledger.rows import COLUMNS, read_row
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services

FORMATS = ("chat", "messages", "responses")
PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
READ = {
    "name": "read",
    "description": "Read a file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def call(name, call_id="call_1", **arguments):
    return Call(call_id, name, json.dumps(arguments))


def file_text(number, lines=150):
    return "\n".join(
        f"line {line} of file {number} holds plain words and the value {number * 1000 + line}" for line in range(lines)
    )


def eventually(condition, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class Rig:
    """`say` queues the model's next replies; a function in the queue is given the request."""

    def __init__(self, home):
        self.home, self._queue = home, []
        self.provider = ScriptedProvider(self._next)
        self._outer, self._inner = ExitStack(), ExitStack()
        self.upstream = self._outer.enter_context(running(self.provider))
        self.http = self._outer.enter_context(httpx.Client(trust_env=False, timeout=30))
        self.url, self.flags = "", {}

    def _next(self, asked):
        reply = self._queue.pop(0) if self._queue else Say("Done.")
        return reply(asked) if type(reply).__name__ == "function" else reply

    def say(self, *replies):
        self._queue = list(replies)

    def start(self, listen_on=0, **flags):
        """Starts the gateway, or starts it again on the same home. `listen_on` is a port, which its settings name."""
        if listen_on:
            flags["port"] = listen_on
        self._inner.close()
        self.flags = {"upstream": f"{self.upstream}/v1", "mode": "intervene"} | self.flags | flags
        self.services = Services(self.home, self.flags)
        self.url = self._inner.enter_context(running(App(self.services), listen_on))
        return self

    @property
    def as_owner(self):
        """Headers that open the dashboard."""
        return {"x-gateway-key": ensure_secret(self.home)}

    def close(self):
        self._inner.close()
        self._outer.close()

    @property
    def last(self):
        return self.provider.requests[-1]

    def post(self, format_name, body, **options):
        content = body if isinstance(body, bytes) else json.dumps(body)
        headers = {"content-type": "application/json"} | options.pop("headers", {})
        return self.http.post(self.url + PATHS[format_name], content=content, headers=headers, **options)

    def rows(self, at_least=1):
        query = f"SELECT {', '.join(COLUMNS)} FROM requests ORDER BY time"
        eventually(lambda: len(self.services.databases.ledger.query(query)) >= at_least)
        return [read_row(values) for values in self.services.databases.ledger.query(query)]

    def row(self, request_id):
        return eventually(lambda: next((row for row in self.rows() if row.id == request_id), None))

    def agent(self, format_name, stream=False, **options):
        return Agent(self, format_name, stream, **options)


def hello(format_name, stream=False, **fields):
    key = "input" if format_name == "responses" else "messages"
    return {"model": "scripted", "stream": stream, key: [{"role": "user", "content": "Hello"}]} | fields


@dataclass
class Got:
    """A reply as the official SDK understood it."""

    text: str
    calls: list
    input_tokens: int
    stop: str


@dataclass
class Agent:
    """Keeps a history as clients do, and talks through the format's official SDK."""

    rig: Rig
    format: str
    stream: bool = False
    tools: tuple = (READ,)
    model: str = "scripted"
    system: str = "You are careful."
    extra: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    files_read: int = 0
    request_id: str = ""

    def fork(self):
        other = copy.copy(self)
        other.history = copy.deepcopy(self.history)
        return other

    def user(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    def results(self, *pairs):
        if self.format == "messages":
            blocks = [{"type": "tool_result", "tool_use_id": name, "content": text} for name, text in pairs]
            self.history.append({"role": "user", "content": blocks})
        elif self.format == "chat":
            self.history += [{"role": "tool", "tool_call_id": name, "content": text} for name, text in pairs]
        else:
            self.history += [{"type": "function_call_output", "call_id": name, "output": text} for name, text in pairs]
        return self

    def step(self, say, *results):
        """One round: the model says this, and the client answers its calls."""
        self.rig.say(say)
        got = self.ask()
        if got.calls:
            self.results(*zip([name for name, _, _ in got.calls], results, strict=True))
        return got

    def read_files(self, count, thinking="", lines=150):
        if not self.history:
            self.user("Read the files, one by one.")
        for _ in range(count):
            number = self.files_read = self.files_read + 1
            say = Say(f"Now file {number}.", [call("read", f"call_{number}", path=f"file{number}.txt")], thinking)
            self.step(say, file_text(number, lines))
        return self

    @property
    def row(self):
        return self.rig.row(self.request_id)

    def ask(self, **fields):
        return getattr(self, f"_{self.format}")(self.extra | fields)

    def _client(self, sdk, name, suffix):
        if getattr(self, "_url", None) != self.rig.url:
            hooks = {
                "response": [
                    lambda response: self.rig.__dict__.update(request_id=response.headers.get("x-gateway-request-id"))
                ]
            }
            http = sdk.DefaultHttpxClient(trust_env=False, event_hooks=hooks, verify=False)
            self._sdk = getattr(sdk, name)(
                base_url=self.rig.url + suffix, api_key="client-key", max_retries=0, http_client=http
            )
            self._url = self.rig.url
        return self._sdk

    def _run(self, api, fields, final, **arguments):
        arguments |= {"model": self.model, "extra_body": fields, "extra_headers": self.headers}
        arguments = {key: value for key, value in arguments.items() if value}
        try:
            if not self.stream:
                return api.create(**arguments)
            with api.stream(**arguments) as stream:
                self.events = list(stream)
                return final(stream, self.events)
        finally:
            self.request_id = self.rig.__dict__.get("request_id")

    def _chat(self, fields):
        api = self._client(openai, "OpenAI", "/v1").chat.completions
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        fields = (
            fields
            | ({"tools": tools} if tools else {})
            | ({"stream_options": {"include_usage": True}} if self.stream else {})
        )
        messages = [{"role": "system", "content": self.system}, *self.history]
        done = self._run(api, fields, lambda stream, _: stream.current_completion_snapshot, messages=messages)
        message = done.choices[0].message
        calls = [(it.id, it.function.name, it.function.arguments) for it in message.tool_calls or ()]
        item = {"role": "assistant", "content": message.content}
        if reasoning := getattr(message, "reasoning_content", None):
            item["reasoning_content"] = reasoning
        if calls:
            item["tool_calls"] = [
                {"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls
            ]
        assert message.role == "assistant"
        self.history.append(item)
        return Got(message.content or "", calls, done.usage.prompt_tokens, done.choices[0].finish_reason)

    def _messages(self, fields):
        api = self._client(anthropic, "Anthropic", "").messages
        marker = {"cache_control": {"type": "ephemeral"}}
        *earlier, last = self.history
        blocks = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
        messages = [*earlier, last | {"content": [*blocks[:-1], marker | blocks[-1]]}]
        tools = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in self.tools]
        system = [{"type": "text", "text": self.system} | marker] if isinstance(self.system, str) else self.system
        arguments = {"max_tokens": 1024, "system": system, "tools": tools, "messages": messages}
        done = self._run(api, fields, lambda stream, _: stream.get_final_message(), **arguments)
        keys = {"type", "text", "thinking", "signature", "id", "name", "input"}
        if done.content:
            self.history.append(
                {
                    "role": "assistant",
                    "content": [block.model_dump(include=keys, warnings=False) for block in done.content],
                }
            )
        calls = [(block.id, block.name, json.dumps(block.input)) for block in done.content if block.type == "tool_use"]
        usage = done.usage
        size = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        return Got("".join(block.text for block in done.content if block.type == "text"), calls, size, done.stop_reason)

    def _responses(self, fields):
        api = self._client(openai, "OpenAI", "/v1").responses
        tools = [{"type": "function", **tool} for tool in self.tools]
        fields = {"store": False} | fields | ({"tools": tools} if tools else {})
        done = self._run(
            api, fields, lambda _, events: events[-1].response, instructions=self.system, input=self.history
        )
        if self.stream:
            items = [event.item.id for event in self.events if event.type == "response.output_item.done"]
            assert items == [item.id for item in done.output]
            assert "".join(e.delta for e in self.events if e.type == "response.output_text.delta") == done.output_text
            numbers = [event.sequence_number for event in self.events if event.type != "keepalive"]
            assert numbers == list(range(len(numbers)))
        self.response_id = done.id
        dropped = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}
        self.history += [item.model_dump(exclude_none=True, exclude=dropped, warnings=False) for item in done.output]
        calls = [(item.call_id, item.name, item.arguments) for item in done.output if item.type == "function_call"]
        return Got(done.output_text, calls, done.usage.input_tokens, done.status)
