"""A provider whose model is a script. It is as strict as the real ones, and it keeps a prefix cache."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from archive.pointer import pointers_in
from cortex.model.conversation import Call, Message, Part, Result, Role, Text, Thinking, part_tokens, plain_text
from cortex.model.prompt import Usage
from cortex.text.tokens import estimate_tokens
from gateway.demo.answers import BODIES, Answer, Say, frames
from gateway.errors import HttpError
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.codings import decode
from gateway.wire.content import blocks_of, markers_in
from gateway.wire.jsonio import Json

_BOUND = "Invalid `signature` in `thinking` block: bound to a different conversation"
_ATTRIBUTION = "x-anthropic-billing-header:"
_LARGEST_BODY = 1 << 30


def _require(condition: object, message: str) -> None:
    if not condition:
        raise HttpError(400, "invalid_request", message)


@dataclass
class Asked:
    """One request, as the script and the tests see it."""

    wire: Wire
    target: str
    headers: dict[str, str]
    raw: bytes
    body: Json
    messages: list[Message]
    tools: list[str]
    usage: Usage
    signature: str

    @property
    def parts(self) -> list[Part]:
        return [part for message in self.messages for part in message.parts]

    @property
    def text(self) -> str:
        return "\n".join(map(plain_text, self.parts))

    @property
    def pointers(self) -> list[str]:
        return list(dict.fromkeys(pointers_in(self.text)))

    @property
    def results(self) -> list[Result]:
        return [part for part in self.parts if isinstance(part, Result)]

    def answer(self, say: Say, name: str = "0") -> Answer:
        output = part_tokens(Text(say.text + say.thinking)) + sum(map(part_tokens, say.calls))
        if say == Say():
            output = 0
        usage = Usage(self.usage.input, self.usage.cache_read, self.usage.cache_write, output)
        return Answer(say, name, self.body.get("model", ""), usage, self.signature)


Script = Callable[[Asked], Say | Callable[[Scope, Receive, Send], Awaitable[None]]]
"""Gives a reply, or an ASGI application that answers in its own way."""


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(inner) for key, inner in value.items() if key != "cache_control"}
    return list(map(_unmarked, value)) if isinstance(value, list) else value


def _check_pairs(wire: Wire, messages: list[Message]) -> None:
    waiting: list[str] = []
    for before, message in pairwise([messages[0], *messages]):
        for part in message.parts:
            if isinstance(part, Result):
                _require(part.call_id in waiting, "a tool result has no call")
                waiting.remove(part.call_id)
            elif message.role is not Role.ASSISTANT or before.role is not Role.ASSISTANT:
                _require(not waiting or message.calls, "a tool call has no result")
            if isinstance(part, Call):
                _require(part.freeform or isinstance(part.value, dict), "a call's arguments are not a JSON object")
                waiting.append(part.id)
        _require(not (waiting and message.results and wire.results_share_message), "results must share one message")
    _require(not waiting, "a tool call has no result")


def _check_anthropic(body: Json, messages: list[Message]) -> None:
    marked = [*blocks_of(body.get("tools")), *blocks_of(body.get("system")), *body["messages"]]
    lifetimes = [marker["cache_control"].get("ttl", "5m") for marker in markers_in({"content": marked})]
    _require(len(lifetimes) + ("cache_control" in body) <= 4, "A maximum of 4 blocks with cache_control")
    _require(lifetimes == sorted(lifetimes), "a 1h marker must not come after a 5m marker")
    if body.get("max_tokens") == 0:
        is_manual = body.get("thinking", {}).get("type") == "enabled"
        _require(not body.get("stream") and not is_manual, "max_tokens: 0 takes no stream and no thinking budget")
    for message in messages:
        texts = [part.text for part in message.parts if isinstance(part, Text)]
        _require(message.parts and all(texts), "text content blocks must be non-empty")
    for before, after in pairwise(messages):
        _require(before.role is not Role.SYSTEM or after.role is Role.ASSISTANT, "system must precede the assistant")


def _fingerprints(preamble: str, messages: list[Message]) -> list[str]:
    """One for each prefix of the prompt's parts. Thinking leaves no mark, since it may be removed from the front."""

    def extend(before: str, part: Part) -> str:
        said = ascii((part.id, part.name, json.dumps(part.value, sort_keys=True)) if isinstance(part, Call) else part)
        return before if isinstance(part, Thinking) else hashlib.sha256((before + said).encode()).hexdigest()

    parts = (part for message in messages for part in message.parts)
    return list(accumulate(parts, extend, initial=hashlib.sha256(preamble.encode()).hexdigest()))


class ScriptedProvider:
    def __init__(self, script: Script, window: int = 1_000_000, binds_thinking: bool = False) -> None:
        self.script, self.window, self.binds_thinking = script, window, binds_thinking
        self.lists_window = True
        self.requests: list[Asked] = []
        self.rejections: list[str] = []
        self._cached: set[tuple[str, int]] = set()
        self._stored: dict[str, list[Json]] = {}
        self._answered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        path = request.url.path
        wire = next((wire for wire in WIRES.values() if path.endswith((wire.path, *wire.side_paths))), None)
        try:
            if wire is None:
                response: Any = self._other_route(path)
            else:
                response = self._respond(self._read(wire, request, await request.body()), path.endswith(wire.path))
        except HttpError as refusal:
            self.rejections.append(str(refusal))
            response = _json((wire or WIRES["chat"]).error_body(refusal), refusal.status)
        await response(scope, receive, send)

    def forget_cache(self) -> None:
        self._cached.clear()

    def _other_route(self, path: str) -> Response:
        if not path.endswith("/v1/models"):
            return _json({"error": {"message": "no such route"}}, 404)
        window = {"max_model_len": self.window} if self.lists_window else {}
        names = {"scripted", *(str(asked.body.get("model")) for asked in self.requests)}
        return _json({"object": "list", "data": [{"id": name, "object": "model", **window} for name in sorted(names)]})

    def _items(self, wire: Wire, body: Json) -> list[Json]:
        items = body[wire.history_field]
        earlier = self._stored.get(body.get("previous_response_id", ""), [])
        return earlier + ([{"role": "user", "content": items}] if isinstance(items, str) else items)

    def _read(self, wire: Wire, request: Request, raw: bytes) -> Asked:
        try:
            body = json.loads(decode(raw, request.headers.get("content-encoding", ""), _LARGEST_BODY))
            items = self._items(wire, body)
            messages = [wire.read_message(item) for item in items]
        except Exception as error:
            raise HttpError(400, "invalid_request", "the body is not a request") from error
        declared = [tool for item in items if item.get("type") == "additional_tools" for tool in item["tools"]]
        tools = [tool.name for it in [*(body.get("tools") or ()), *declared] for tool in wire.read_tools(it)]
        loaded = [tool for tool in body.get("tools") or () if not tool.get("defer_loading")]
        # Anthropic removes Claude Code's attribution line, which changes with every request.
        system = [
            it for it in blocks_of(body.get(wire.system_field)) if not it.get("text", "").startswith(_ATTRIBUTION)
        ]
        preamble = json.dumps(_unmarked([loaded, system]))
        prints = _fingerprints(preamble, messages)
        parts = [part for message in messages for part in message.parts]
        sizes = list(accumulate(map(part_tokens, parts), initial=estimate_tokens(preamble)))
        read = max(
            (size for print_, size in zip(prints, sizes, strict=True) if (print_, size) in self._cached), default=0
        )
        usage, target = Usage(sizes[-1], read, sizes[-1] - read), str(request.url)
        asked = Asked(wire, target, dict(request.headers), raw, body, messages, tools, usage, prints[-1])
        self.requests.append(asked)
        _require(messages, "the request has no messages")
        _check_pairs(wire, messages)
        if wire.name == "messages":
            _check_anthropic(body, messages)
            blocks = [block for item in items for block in blocks_of(item["content"])]
            for block, before in zip(blocks, prints, strict=False):
                _require(not self.binds_thinking or block.get("signature", before) == before, _BOUND)
        _require(usage.input <= self.window, f"prompt is too long: {usage.input} tokens > {self.window} maximum")
        self._cached.update(zip(prints, sizes, strict=True))
        return asked

    def _respond(self, asked: Asked, wants_reply: bool) -> Any:
        if not wants_reply:
            return _json({"input_tokens": asked.usage.input})
        say = Say() if asked.body.get("max_tokens") == 0 else self.script(asked)
        if not isinstance(say, Say):
            return say
        self._answered += 1
        wire, answer = asked.wire, asked.answer(say, str(self._answered))
        body = BODIES[wire.name](answer)
        if wire.name == "responses" and asked.body.get("store") is not False:
            self._stored[body["id"]] = self._items(wire, asked.body) + body["output"]
        if not asked.body.get("stream"):
            return _json(body)

        async def stream() -> Any:
            for frame in frames(wire.name, answer, asked.body):
                yield frame

        return StreamingResponse(stream(), media_type="text/event-stream")


def _json(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, media_type="application/json")
