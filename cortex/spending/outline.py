"""A prompt as hashes and estimated sizes, which is all that is needed to say where its bill went."""

import json
import re
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

from cachetools import LRUCache, cached
from xxhash import xxh3_64_hexdigest

from archive.pointer import encode
from cortex.model.conversation import Call, Role, Round, part_tokens
from cortex.model.identity import without_attribution
from cortex.model.plan import Plan
from cortex.model.prompt import Prompt, Tool
from cortex.text.tokens import estimate_tokens

MESSAGES = ""
"""Stands among the tools' names for what the user and the model said and thought."""
OTHER_TOOLS = "(other)"
_TOOLS_NAMED = 8
_MCP_SERVER = re.compile(r"mcp__([\w-]{1,64}?)(?:__|\.|$)", re.ASCII)
_HASH_CHARS = 10


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Short hashes, by which a later request can tell what has changed since this one."""

    model: str
    tools: str
    system: str
    history: str
    history_before: str
    """Up to the end of the round before the last: the `history` of the request that this one goes on from."""


@dataclass(frozen=True, slots=True)
class Outline:
    """Estimated tokens of each part of a prompt as it was sent."""

    fingerprint: Fingerprint
    system: int
    tools: Mapping[str, int]
    """Definitions by MCP server. The client's own tools are under the empty name."""
    servers_called: frozenset[str]
    system_has_tools: bool
    """Only the size of the two together is known, as in a log."""
    packets: int
    history: Mapping[str, int]
    """Calls and results by tool, and `MESSAGES`."""
    new: int
    is_first: bool

    @property
    def old(self) -> int:
        """All but the newest round."""
        sizes = (self.system, self.packets, *self.history.values(), *self.tools.values())
        return sum([size for size in sizes if size > 0])


def short_hash(text: str) -> str:
    return xxh3_64_hexdigest(encode(text))[:_HASH_CHARS]


@lru_cache(maxsize=256)
def _server_of(tool_name: str) -> str:
    found = _MCP_SERVER.match(tool_name)
    return found[1] if found else ""


@dataclass(frozen=True, slots=True)
class _Definitions:
    by_server: Mapping[str, int]
    deferred_tokens: int
    names: frozenset[str]


def _definition_tokens(tool: Tool) -> int:
    return estimate_tokens(json.dumps([tool.name, tool.description, tool.schema], separators=(",", ":")))


@cached(LRUCache(64), key=lambda prompt: prompt.tools_digest or prompt.tools, lock=threading.Lock())
def _definitions(prompt: Prompt) -> _Definitions:
    by_server: Counter[str] = Counter()
    deferred = 0
    for tool in prompt.tools if prompt.tools_digest else ():
        if tool.is_deferred:
            deferred += _definition_tokens(tool)
        else:
            by_server[_server_of(tool.full_name)] += _definition_tokens(tool)
    return _Definitions(by_server, deferred, frozenset(tool.full_name for tool in prompt.tools))


def _full_name(call: Call) -> str:
    return Tool(call.name, namespace=call.namespace).full_name if call.namespace else call.name


_running_totals: WeakKeyDictionary[Round, dict[str, int]] = WeakKeyDictionary()


def _tokens_before(rounds: Sequence[Round], end: int) -> dict[str, int]:
    """By tool, in the rounds before `end`. Each round keeps its running total, so a request adds only what is new."""
    start = end
    while start and rounds[start - 1] not in _running_totals:
        start -= 1
    totals = _running_totals[rounds[start - 1]] if start else {}
    if start == end:
        return totals
    totals = dict(totals)
    for round_ in rounds[start:end]:
        said = round_.tokens
        for call, result in round_.exchanges:
            name, tokens = _full_name(call), part_tokens(call) + (part_tokens(result) if result else 0)
            totals[name] = totals.get(name, 0) + tokens
            said -= tokens
        totals[MESSAGES] = totals.get(MESSAGES, 0) + said
    _running_totals[rounds[end - 1]] = totals
    return totals


def _largest_tools(tokens: Mapping[str, int], offered: frozenset[str]) -> dict[str, int]:
    """A name that the request does not offer is the model's invention, and so content."""
    named = sorted(offered & tokens.keys(), key=lambda name: (-tokens[name], name))[:_TOOLS_NAMED]
    largest = {name: tokens.get(name, 0) for name in (MESSAGES, *named)}
    return largest | {OTHER_TOOLS: sum(tokens.values()) - sum(largest.values())}


@lru_cache(maxsize=64)
def _system_hash(*texts: str) -> str:
    return short_hash(without_attribution("\n".join(texts)))


def _fingerprint(prompt: Prompt) -> Fingerprint:
    conversation = prompt.conversation
    system = [prompt.instructions, *[it.text for it in conversation.opening if it.role is Role.SYSTEM]]
    before = conversation.rounds[-2].key if len(conversation.rounds) > 1 else conversation.opening_key
    return Fingerprint(
        model=short_hash(prompt.model),
        tools=prompt.tools_digest[:_HASH_CHARS],
        system=_system_hash(*system),
        history=conversation.key.hex()[:_HASH_CHARS],
        history_before=before.hex()[:_HASH_CHARS],
    )


def outline_of(prompt: Prompt, calls: Sequence[Call] = (), plan: Plan | None = None, sent_tokens: int = 0) -> Outline:
    """`calls` are those of the reply. `plan` and `sent_tokens` are for a prompt that the gateway has shortened."""
    rounds, definitions = prompt.conversation.rounds, _definitions(prompt)
    head = prompt.head_tokens
    opening = prompt.tokens - head - sum([round_.tokens for round_ in rounds])
    has_definitions = bool(prompt.tools_digest or prompt.instructions)
    system = head - sum(definitions.by_server.values()) - definitions.deferred_tokens
    new = rounds[-1].tokens if rounds else opening

    old_rounds = max(len(rounds) - 1, 0)
    everything = _tokens_before(rounds, old_rounds)
    folded = _tokens_before(rounds, min(plan.frontier, old_rounds)) if plan else {}
    history = {name: tokens - folded.get(name, 0) for name, tokens in everything.items()}
    if rounds:
        history[MESSAGES] = history.get(MESSAGES, 0) + opening
    packets = sum([packet.tokens for packet in plan.packets]) + estimate_tokens(plan.working_set or "") if plan else 0
    if sent_tokens and (whole := sum(history.values())):
        # Thinking may have been retired, or a chat cut.
        kept = min(max(sent_tokens - head - packets - new, 0) / whole, 1)
        history = {name: round(tokens * kept) for name, tokens in history.items()}

    latest = [call for call, _ in rounds[-1].exchanges] if rounds else []
    return Outline(
        fingerprint=_fingerprint(prompt),
        system=max(system, 0),
        tools=definitions.by_server,
        servers_called=frozenset(map(_server_of, [*everything, *map(_full_name, [*latest, *calls])])),
        system_has_tools=not has_definitions and bool(prompt.tools or prompt.preamble_tokens),
        packets=packets,
        history=_largest_tools(history, definitions.names),
        new=new,
        is_first=not rounds,
    )
