"""The rules by which real providers refuse a request, in their words. They share no code with the gateway's cures."""

import re
from dataclasses import dataclass
from itertools import pairwise

from cortex.model.conversation import Call, Message, Result, Role, Text
from gateway.errors import HttpError
from gateway.wire.base import Wire
from gateway.wire.content import blocks_of, markers_in
from gateway.wire.jsonio import Json

_NINE_CHARACTERS = re.compile(r"[a-zA-Z0-9]{9}")
_ITEMS_WITH_IDS = ("program", "program_output", "web_search_call", "mcp_call", "item_reference")


@dataclass(frozen=True)
class Dialect:
    """What only some providers do."""

    overflow: str = "prompt is too long: {size} tokens > {window} maximum"
    refuses_under_200: bool = False
    template_status: int = 400
    """For an exception in the chat template, which some local servers answer with 500."""
    alternates_roles: bool = False
    short_call_ids: bool = False
    """Mistral's nine letters and digits."""
    most_tools: int = 128
    """On Chat."""
    unreturnable_field: str = ""
    """Its Chat replies have this field, and its requests must not."""
    needs_reasoning: bool = False
    signs_calls: bool = False
    drops_unbound_reasoning: bool = False
    """Reasoning behind a changed prefix is left out without an error, and listed in the reply."""
    container: str = ""
    """Its Messages replies name this container, and every request that answers one of their calls must."""


def require(condition: object, message: str, status: int = 400) -> None:
    if not condition:
        raise HttpError(status, "invalid_request", message)


def check_pairs(wire: Wire, messages: list[Message]) -> None:
    waiting: list[str] = []
    for before, message in pairwise([messages[0], *messages]):
        for part in message.parts:
            if isinstance(part, Result):
                require(part.call_id in waiting, "a tool result has no call")
                waiting.remove(part.call_id)
            elif message.role is not Role.ASSISTANT or before.role is not Role.ASSISTANT:
                require(not waiting or message.calls, "a tool call has no result")
            if isinstance(part, Call):
                require(part.freeform or isinstance(part.value, dict), "a call's arguments are not a JSON object")
                waiting.append(part.id)
        require(not (waiting and message.results and wire.results_share_message), "results must share one message")
    require(not waiting, "a tool call has no result")


def check_anthropic(body: Json, messages: list[Message]) -> None:
    marked = [*blocks_of(body.get("tools")), *blocks_of(body.get("system")), *body["messages"]]
    lifetimes = [marker["cache_control"].get("ttl", "5m") for marker in markers_in({"content": marked})]
    most_markers = 3 if "cache_control" in body else 4  # Automatic caching takes one of the four.
    require(len(lifetimes) <= most_markers, "A maximum of 4 blocks with cache_control")
    require(lifetimes == sorted(lifetimes), "a 1h marker must not come after a 5m marker")
    if body.get("max_tokens") == 0:
        is_manual = body.get("thinking", {}).get("type") == "enabled"
        require(not body.get("stream") and not is_manual, "max_tokens: 0 takes no stream and no thinking budget")
    for message in messages:
        texts = [part.text for part in message.parts if isinstance(part, Text)]
        require(message.parts and all(texts), "text content blocks must be non-empty")
    for before, after in pairwise(messages):
        require(before.role is not Role.SYSTEM or after.role is Role.ASSISTANT, "system must precede the assistant")


def _check_roles(items: list[Json], status: int) -> None:
    for before, after in pairwise(item["role"] for item in items):
        require((before, after) != ("tool", "user"), "Unexpected role 'user' after role 'tool'", status)
    speakers = [item["role"] for item in items if item["role"] in ("user", "assistant") and not item.get("tool_calls")]
    alternate = all(before != after for before, after in pairwise(speakers))
    require(alternate, "Conversation roles must alternate user/assistant/user/assistant/...", status)


def _check_signatures(items: list[Json]) -> None:
    """Gemini checks the open turn alone."""
    last_user = max((at for at, item in enumerate(items) if item["role"] == "user"), default=0)
    for item in items[last_user:]:
        for call in (item.get("tool_calls") or [])[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(signature, "Function call is missing a thought_signature in functionCall parts.")


def check_chat(body: Json, dialect: Dialect) -> None:
    items, tools, most = body["messages"], len(body.get("tools") or ()), dialect.most_tools
    require(tools <= most, f"Invalid 'tools': array too long. Expected an array with maximum length {most}.")
    if dialect.alternates_roles:
        _check_roles(items, dialect.template_status)
    if dialect.signs_calls:
        _check_signatures(items)
    for item in items:
        require(dialect.unreturnable_field not in item, f"property '{dialect.unreturnable_field}' is unsupported")
        if dialect.needs_reasoning and tools and item["role"] == "assistant":
            message = "The `reasoning_content` in the thinking mode must be passed back to the API."
            require(item.get("reasoning_content"), message)
        for call in item.get("tool_calls") or ():
            is_valid = not dialect.short_call_ids or _NINE_CHARACTERS.fullmatch(call["id"])
            require(is_valid, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")


def check_responses(items: list[Json]) -> None:
    programs = set()
    for item in items:
        kind, caller = item.get("type"), item.get("caller") or {}
        require(kind not in _ITEMS_WITH_IDS or item.get("id"), f"Missing required parameter: 'id' of a {kind} item.")
        if kind == "program":
            programs.add(item.get("call_id"))
        if kind == "program_output" or caller.get("type") == "program":
            require(caller.get("caller_id", item.get("call_id")) in programs, f"No program found for a {kind} item.")


def check_container(body: Json, messages: list[Message], dialect: Dialect) -> None:
    container = body.get("container")
    named = container.get("id") if isinstance(container, dict) else container
    if dialect.container and messages[-1].results:
        require(named == dialect.container, "container_id is required when there are pending tool uses")


def tools_in_force(body: Json, items: list[Json]) -> list[Json]:
    tools = list(body.get("tools") or ())
    for item in items:
        if item.get("type") == "additional_tools":
            tools += item["tools"]
        elif item.get("type") == "configuration_update":
            update = item.get("tools") or {}
            tools = [*update.get("replace", tools), *update.get("add", ())]
    return tools
