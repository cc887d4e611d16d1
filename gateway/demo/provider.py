"""A provider whose model is a script. It is as strict as the real ones, and it keeps a prefix cache."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from archive.pointer import pointers_in
from cortex.model.conversation import Call, Message, Part, Result, Role, Text, Thinking, part_tokens, plain_text
from cortex.model.prompt import Usage
from cortex.text.tokens import estimate_tokens
from gateway.demo.answers import BODIES, Answer, Say, failed_body, failed_frames, frames
from gateway.demo.rules import (
    Dialect,
    check_anthropic,
    check_chat,
    check_container,
    check_pairs,
    check_responses,
    require,
    tools_in_force,
)
from gateway.errors import HttpError
from gateway.wire import WIRES
from gateway.wire.base import Wire
from gateway.wire.codings import decode
from gateway.wire.content import blocks_of
from gateway.wire.jsonio import Json

_BOUND = "Invalid `signature` in `thinking` block: bound to a different conversation"
_ATTRIBUTION = "x-anthropic-billing-header:"
_LARGEST_BODY = 1 << 30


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
    reply_fields: Json = field(default_factory=dict)
    """What the provider adds at the top of its reply."""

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
        return Answer(say, name, self.body.get("model", ""), usage, self.signature, self.reply_fields)


Script = Callable[[Asked], Say | Callable[[Scope, Receive, Send], Awaitable[None]]]
"""Gives a reply, or an ASGI application that answers in its own way."""


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(inner) for key, inner in value.items() if key != "cache_control"}
    return list(map(_unmarked, value)) if isinstance(value, list) else value


def _preamble(wire: Wire, body: Json) -> str:
    """What the model is shown before the messages: the tools that are loaded, and the system text."""
    loaded = [tool for tool in body.get("tools") or () if not tool.get("defer_loading")]
    # Anthropic removes Claude Code's attribution line, which changes with every request.
    blocks = blocks_of(body.get(wire.system_field or ""))
    system = [block for block in blocks if not block.get("text", "").startswith(_ATTRIBUTION)]
    return json.dumps(_unmarked([loaded, system]))


def _fingerprints(preamble: str, messages: list[Message]) -> list[str]:
    """One for each prefix of the prompt's parts. Thinking leaves no mark, since it may be removed from the front."""

    def extend(before: str, part: Part) -> str:
        if isinstance(part, Thinking):
            return before
        said = (part.id, part.name, json.dumps(part.value, sort_keys=True)) if isinstance(part, Call) else part
        return hashlib.sha256((before + ascii(said)).encode()).hexdigest()

    parts = (part for message in messages for part in message.parts)
    return list(accumulate(parts, extend, initial=hashlib.sha256(preamble.encode()).hexdigest()))


def _unbound_reasoning(wire: Wire, items: list[Json], messages: list[Message], fingerprints: list[str]) -> list[Json]:
    """The entries of `input_transformations` for reasoning that stands behind another prefix than its own."""
    entries: list[Json] = []
    starts = accumulate((len(message.parts) for message in messages), initial=0)
    for at, (item, start) in enumerate(zip(items, starts, strict=False)):
        first = next(iter(wire.blocks_in(item)), {})
        if first.get("encrypted_content", fingerprints[start]) != fingerprints[start]:
            entries.append(
                {"type": "reasoning", "id": item.get("id"), "action": "removed", "reason": "prefix_mismatch"}
            )
        elif first.get("signature", fingerprints[start]) != fingerprints[start]:
            path = f"messages.{at}.content.0"
            entries.append({"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"})
    return entries


class ScriptedProvider:
    def __init__(self, script: Script, window: int = 1_000_000, binds_thinking: bool = False) -> None:
        self.script, self.window, self.binds_thinking = script, window, binds_thinking
        self.lists_window = True
        self.dialect = Dialect()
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
            response = self._refusal(wire or WIRES["chat"], refusal)
        await response(scope, receive, send)

    def forget_cache(self) -> None:
        self._cached.clear()

    def _refusal(self, wire: Wire, refusal: HttpError) -> Response:
        if not self.dialect.refuses_under_200:
            return _json(wire.error_body(refusal), refusal.status)
        asked, error = self.requests[-1], wire.error_body(refusal)["error"]
        answer = asked.answer(Say(), "failed")
        if asked.body.get("stream"):
            return _stream(failed_frames(wire.name, answer, error))
        return _json(failed_body(wire.name, answer, error))

    def _other_route(self, path: str) -> Response:
        if not path.endswith("/v1/models"):
            return _json({"error": {"message": "no such route"}}, 404)
        window = {"max_model_len": self.window} if self.lists_window else {}
        names = {"scripted", *(str(asked.body.get("model")) for asked in self.requests)}
        return _json({"object": "list", "data": [{"id": name, "object": "model", **window} for name in sorted(names)]})

    def _items(self, wire: Wire, body: Json) -> list[Json]:
        items = body[wire.history_field]
        earlier = self._stored.get(body.get("previous_response_id", ""), [])
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        return [*earlier, *items]

    def _read(self, wire: Wire, request: Request, raw: bytes) -> Asked:
        """Notes the request, refuses it as a real provider would, or else caches each of its prefixes."""
        try:
            body = json.loads(decode(raw, request.headers.get("content-encoding", ""), _LARGEST_BODY))
            items = self._items(wire, body)
            messages = [wire.read_message(item) for item in items]
        except Exception as error:
            raise HttpError(400, "invalid_request", "the body is not a request") from error
        preamble = _preamble(wire, body)
        fingerprints = _fingerprints(preamble, messages)
        parts = [part for message in messages for part in message.parts]
        sizes = list(accumulate(map(part_tokens, parts), initial=estimate_tokens(preamble)))
        prefixes = set(zip(fingerprints, sizes, strict=True))
        cached_tokens = max((size for _, size in prefixes & self._cached), default=0)
        usage = Usage(sizes[-1], cache_read=cached_tokens, cache_write=sizes[-1] - cached_tokens)
        asked = Asked(
            wire=wire,
            target=str(request.url),
            headers=dict(request.headers),
            raw=raw,
            body=body,
            messages=messages,
            tools=[tool.name for definition in tools_in_force(body, items) for tool in wire.read_tools(definition)],
            usage=usage,
            signature=fingerprints[-1],
        )
        self.requests.append(asked)
        self._check(asked, items, fingerprints)
        if self.dialect.drops_unbound_reasoning:
            asked.reply_fields["input_transformations"] = _unbound_reasoning(wire, items, messages, fingerprints)
        self._cached |= prefixes
        return asked

    def _check(self, asked: Asked, items: list[Json], fingerprints: list[str]) -> None:
        body, messages, size = asked.body, asked.messages, asked.usage.input
        require(messages, "the request has no messages")
        check_pairs(asked.wire, messages)
        if asked.wire.name == "chat":
            check_chat(body, self.dialect)
        if asked.wire.name == "responses":
            check_responses(items)
        if asked.wire.name == "messages":
            check_anthropic(body, messages)
            check_container(body, messages, self.dialect)
            blocks = [block for item in items for block in blocks_of(item["content"])]
            for block, before in zip(blocks, fingerprints, strict=False):
                require(not self.binds_thinking or block.get("signature", before) == before, _BOUND)
            # A token is the signature of the request that was paused, which the paused reply alone may follow.
            if token := body.get("resumption", {}).get("token") or body.get("fallback_credit_token"):
                paused = len(messages[-1].parts) if messages[-1].role is Role.ASSISTANT else 0
                require(token == fingerprints[-1 - paused], "The request differs from the paused request.")
        require(size <= self.window, self.dialect.overflow.format(size=size, window=self.window))

    def _in_dialect(self, answer: Answer) -> Answer:
        dialect = self.dialect
        if dialect.container:
            answer = replace(answer, fields=answer.fields | {"container": {"id": dialect.container}})
        return replace(answer, extra_field=dialect.unreturnable_field, signs_calls=dialect.signs_calls)

    def _respond(self, asked: Asked, wants_reply: bool) -> Any:
        if not wants_reply:
            return _json({"input_tokens": asked.usage.input})
        say = Say() if asked.body.get("max_tokens") == 0 else self.script(asked)
        if not isinstance(say, Say):
            return say
        self._answered += 1
        wire, answer = asked.wire, self._in_dialect(asked.answer(say, str(self._answered)))
        body = BODIES[wire.name](answer)
        if wire.name == "responses" and asked.body.get("store") is not False:
            self._stored[body["id"]] = self._items(wire, asked.body) + body["output"]
        if not asked.body.get("stream"):
            return _json(body)
        return _stream(frames(wire.name, answer, asked.body))


def _stream(written: list[bytes]) -> Response:
    async def chunks() -> Any:
        for frame in written:
            yield frame

    return StreamingResponse(chunks(), media_type="text/event-stream")


def _json(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, media_type="application/json")
