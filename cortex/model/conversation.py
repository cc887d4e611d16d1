"""The neutral conversation that every wire format and transcript is read into.

A round is one reply of the assistant with everything that answers it. Rounds carry a hash chain over normalised
content, so a history is recognised by what it says, whatever a client does to markers, spacing or system text.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, assert_never

from xxhash import xxh3_128_digest

from archive.pointer import encode
from cortex.model.cached import cached_property
from cortex.model.image_tokens import ImageSize
from cortex.text.tokens import MESSAGE_TOKENS, estimate_tokens

_LARGE_OPENING_TOKENS = 1_000


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    text: str
    sealed_size: int = 0
    """Length of the signature or ciphertext. Sealed thinking passes whole or leaves whole, and is never recalled."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    freeform: bool = False
    """A custom tool takes plain text instead of JSON."""
    namespace: str = field(default="", compare=False)
    """Not stored, so it takes no part in recognising a call."""

    @cached_property
    def value(self) -> Any:
        """The parsed arguments, or their text where they are not JSON."""
        try:
            return self.arguments if self.freeform else json.loads(self.arguments)
        except (ValueError, RecursionError):
            return self.arguments

    @cached_property
    def memo(self) -> dict[object, Any]:
        """What `per_call` functions have worked out."""
        return {}

    def fields(self) -> tuple[tuple[str, str], ...]:
        """Every scalar in the arguments as plain text, with the key that it stands under."""
        return self._fields

    @cached_property
    def _fields(self) -> tuple[tuple[str, str], ...]:
        return tuple(self._scalars())

    def _scalars(self) -> Iterator[tuple[str, str]]:
        pending: list[tuple[str, Any]] = [("", self.value)]
        while pending:
            key, value = pending.pop()
            if isinstance(value, dict):
                pending.extend(reversed(value.items()))
            elif isinstance(value, list):
                pending.extend((key, inner) for inner in reversed(value))
            else:
                yield key, value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    text: str
    is_error: bool = False
    attachments: tuple[Opaque, ...] = ()
    is_running: bool = False
    """The call stays open, and a later message may answer it again."""


@dataclass(frozen=True, slots=True)
class Archivable:
    """What it takes to put a result's attachment away and to bring it back."""

    label: str
    """Such as "image 1280x800"."""
    json: str = field(repr=False)
    """The block as its wire format wrote it."""
    is_media: bool = True
    """A recall gives the block itself. Any other is given as text."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """An image, a file or a block that the gateway does not know. It is never altered."""

    kind: str
    tokens: int = 0
    fingerprint: str = ""
    image: ImageSize | None = None
    archivable: Archivable | None = None
    """Without this or `stands_for`, it is never folded."""
    stands_for: Call | Result | None = None
    """What an item of the provider's own tool for using a computer amounts to."""
    hides_earlier: bool = False
    """A server's summary. The model sees it in place of all that came before."""
    needs_thinking: bool = False
    """It is refused without its id, and with its id it is refused without the thinking of its reply."""


@dataclass(frozen=True, slots=True)
class Links:
    """Ids in a message, beside those by which its calls and results are paired."""

    gives: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """Strings that may be the id of something earlier."""

    @classmethod
    def of(cls, gives: Sequence[str], names: Sequence[str]) -> Links:
        return cls(tuple(gives), tuple(names)) if gives or names else NO_LINKS


NO_LINKS = Links()

Part = Text | Thinking | Call | Result | Opaque


def part_tokens(part: Part) -> int:
    match part:
        case Text():
            size = estimate_tokens(part.text)
        case Thinking():
            # Ciphertext is base64 of the reasoning, whose visible text may be empty or a summary.
            size = max(estimate_tokens(part.text), part.sealed_size // 6)
        case Call():
            size = estimate_tokens(part.arguments)
        case Result():
            size = estimate_tokens(part.text) + sum(attachment.tokens for attachment in part.attachments)
        case Opaque():
            size = part.tokens
        case _:
            assert_never(part)
    return size + MESSAGE_TOKENS


_sorted_json = json.JSONEncoder(sort_keys=True).encode


def _identity(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case Thinking():
            return ""  # Some clients drop old thinking; the history is still the same one.
        case Call():
            return f"\0{part.id}\0{part.name}\0{_sorted_json(part.value)}"
        case Result():
            return f"\0{part.call_id}\0{part.text}" + "".join(map(_identity, part.attachments))
        case Opaque():
            return f"\0{part.kind}\0{part.fingerprint}"
        case _:
            assert_never(part)


@dataclass(frozen=True, eq=False)
class Message:
    role: Role
    parts: tuple[Part, ...]
    source: bytes = b""
    """The item as its wire format wrote it. Empty for the results of a request, which has their bytes itself."""
    markers: tuple[dict[str, Any], ...] = ()
    """The client's cache markers on this message."""
    time: float | None = None
    """Epoch seconds, where a transcript has them."""
    links: Links = NO_LINKS

    @cached_property
    def tokens(self) -> int:
        return sum(map(part_tokens, self.parts))

    @cached_property
    def digest(self) -> bytes:
        # System text often holds a date or a nonce. It is never folded, so only its place identifies the history.
        identity = "system" if self.role is Role.SYSTEM else "".join(map(_identity, self.parts))
        return xxh3_128_digest(encode(identity)) if identity else b""

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def results(self) -> list[Result]:
        return [part for part in self.parts if isinstance(part, Result)]


def text_of(parts: Iterable[Part]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def split_thinking(text: str) -> tuple[str, str]:
    """Reasoning that a server left in the text between think tags, and the rest."""
    if not text.lstrip().startswith("<think>") or "</think>" not in text:
        return "", text
    thinking, _, rest = text.partition("<think>")[2].partition("</think>")
    return thinking, rest.lstrip()


def plain_text(part: Part) -> str:
    """What a reader would see of a part, without JSON escapes."""
    if isinstance(part, Call):
        return "\n".join([value for _, value in part.fields()])
    return "" if isinstance(part, Opaque) else part.text


def unsure_tokens(messages: Iterable[Message]) -> int:
    """The share of an estimate that a provider may count otherwise or not at all: media, and old thinking."""
    parts = [part for message in messages for part in message.parts]
    parts += [attachment for part in parts if isinstance(part, Result) for attachment in part.attachments]
    return sum([part_tokens(part) for part in parts if isinstance(part, Thinking | Opaque)])


def _meaning(part: Part) -> Part:
    """The call or result that a part amounts to, or else the part."""
    return part.stands_for if isinstance(part, Opaque) and part.stands_for else part


def is_result(part: Part) -> bool:
    return isinstance(_meaning(part), Result)


def _chain(before: bytes, messages: Iterable[Message]) -> bytes:
    return xxh3_128_digest(before + b"".join([message.digest for message in messages]))


def _echo(anchor: bytes, key: bytes, parts: Sequence[Part]) -> bytes:
    """Names a reply by what every client sends back of it: its calls' ids and names, and its words.

    Words alone may be the same on two branches, so those hang on the whole request and not just on its last reply.
    """
    calls = "".join(f"{part.id}\0{part.name}\0" for part in parts if isinstance(part, Call))
    _, words = split_thinking(text_of(parts))
    history = anchor if calls else key
    return xxh3_128_digest(history + encode(calls + "".join(words.split())))


def _hides_earlier(messages: Iterable[Message]) -> bool:
    return any(part.hides_earlier for message in messages for part in message.parts if isinstance(part, Opaque))


@dataclass(frozen=True, eq=False)
class Round:
    number: int
    reply: tuple[Message, ...]
    inputs: tuple[Message, ...]
    """Tool results, the user's words and system notes, up to the next reply."""
    echo: bytes
    """Names the reply in a way that is known before the client sends the reply back."""
    anchor: bytes
    """The history up to the end of the reply."""
    key: bytes
    """The history up to the end of the inputs."""
    end: int
    """How many messages follow the opening, up to the end of this round."""
    tokens: int
    first_seen: int
    """The first round that the model sees, in a history that ends with this one."""
    seen_tokens: int
    """Of the rounds from that one to this one."""
    memo: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    """What `per_round` functions have worked out."""

    @cached_property
    def said(self) -> tuple[Part, ...]:
        return tuple(part for message in self.reply for part in message.parts)

    @property
    def results(self) -> list[Result]:
        parts = [_meaning(part) for message in self.inputs for part in message.parts]
        return [part for part in parts if isinstance(part, Result)]

    @cached_property
    def ids(self) -> set[str]:
        """All that something could refer to in this round."""
        given = {name for message in self.reply + self.inputs for name in message.links.gives}
        return given.union(call.id for call, _ in self.exchanges)

    @cached_property
    def outside_names(self) -> tuple[str, ...]:
        """What may be ids of an earlier round: those of late results, and any that its items name."""
        names = {name for message in self.reply + self.inputs for name in message.links.names}
        names.update([result.call_id for result in self.results])
        return tuple(names.difference([call.id for call, _ in self.exchanges]))

    @property
    def hides_earlier(self) -> bool:
        return _hides_earlier(self.reply + self.inputs)

    @cached_property
    def exchanges(self) -> tuple[tuple[Call, Result | None], ...]:
        """Each call with its result. Ids may repeat, so a result goes to the first open call that has its id."""
        waiting: dict[str, list[Result]] = {}
        for result in reversed(self.results):
            waiting.setdefault(result.call_id, []).append(result)
        pairs = []
        for call in map(_meaning, self.said):
            if isinstance(call, Call):
                results = waiting.get(call.id)
                pairs.append((call, results.pop() if results else None))
        return tuple(pairs)

    @cached_property
    def thinking_tokens(self) -> int:
        tagged = estimate_tokens(split_thinking(text_of(self.said))[0])
        return tagged + sum([part_tokens(part) for part in self.said if isinstance(part, Thinking)])

    @cached_property
    def unsure_tokens(self) -> int:
        return unsure_tokens(self.reply + self.inputs)

    @cached_property
    def ends_turn(self) -> bool:
        """No call awaits or carries a result, so what follows is a new turn."""
        return not self.exchanges and not any(message.results for message in self.inputs)


def _next_round(before: Round | None, opening_key: bytes, rest: Sequence[Message]) -> Round:
    """The round that follows `before`, or the first. `rest` is all that follows the opening."""
    if before:
        number, start, anchor_before, key_before = before.number + 1, before.end, before.anchor, before.key
    else:
        number, start, anchor_before, key_before = 0, 0, opening_key, opening_key
    reply_end = start
    while reply_end < len(rest) and rest[reply_end].role is Role.ASSISTANT:
        reply_end += 1
    end = reply_end
    while end < len(rest) and rest[end].role is not Role.ASSISTANT:
        end += 1
    reply, inputs = tuple(rest[start:reply_end]), tuple(rest[reply_end:end])
    anchor = _chain(key_before, reply)
    tokens = sum([message.tokens for message in reply + inputs])
    first_seen, seen_tokens = number, tokens
    if before and not _hides_earlier(reply + inputs):
        first_seen, seen_tokens = before.first_seen, before.seen_tokens + tokens
    return Round(
        number=number,
        reply=reply,
        inputs=inputs,
        echo=_echo(anchor_before, key_before, [part for message in reply for part in message.parts]),
        anchor=anchor,
        key=_chain(anchor, inputs),
        end=end,
        tokens=tokens,
        first_seen=first_seen,
        seen_tokens=seen_tokens,
    )


@dataclass(frozen=True, eq=False)
class Conversation:
    messages: Sequence[Message]
    opening: tuple[Message, ...]
    """Everything before the first reply."""
    rounds: tuple[Round, ...]
    opening_key: bytes = field(repr=False)

    @classmethod
    def of(cls, messages: Sequence[Message], earlier: Conversation | None = None) -> Conversation:
        """Group messages into rounds, taking over those of an `earlier` request that hold the very same objects."""
        start = next((at for at, message in enumerate(messages) if message.role is Role.ASSISTANT), len(messages))
        opening, rest = tuple(messages[:start]), messages[start:]
        opening_key = _chain(b"", opening)
        rounds = earlier.shared_rounds(rest) if earlier and earlier.opening_key == opening_key else []
        last = rounds[-1] if rounds else None
        while (last.end if last else 0) < len(rest):
            last = _next_round(last, opening_key, rest)
            rounds.append(last)
        return cls(messages, opening, tuple(rounds), opening_key)

    def shared_rounds(self, rest: Sequence[Message]) -> list[Round]:
        """Its rounds that stand complete and unchanged in `rest`, a later request's messages after the opening."""
        own = self.messages[len(self.opening) :]
        differing = (at for at, (old, new) in enumerate(zip(own, rest, strict=False)) if old is not new)
        same_count = next(differing, min(len(own), len(rest)))
        # A round is complete once the next reply has begun.
        reply_follows = same_count < len(rest) and rest[same_count].role is Role.ASSISTANT
        last_end = same_count if reply_follows else same_count - 1
        shared = list(self.rounds[: bisect_right(self.rounds, last_end, key=lambda round_: round_.end)])
        if shared and not shared[-1].inputs:  # Its reply may have gone on.
            shared.pop()
        return shared

    @property
    def anchor(self) -> bytes:
        return self.rounds[-1].anchor if self.rounds else self.opening_key

    @property
    def key(self) -> bytes:
        return self.rounds[-1].key if self.rounds else self.opening_key

    @property
    def first_seen(self) -> int:
        """The first round that the model sees. A server's compaction hides those before it, which then cost nothing."""
        return self.rounds[-1].first_seen if self.rounds else 0

    @property
    def opening_tokens(self) -> int:
        """Of what the model sees of the opening."""
        return sum([it.tokens for it in self.opening if not self.first_seen or it.role is Role.SYSTEM])

    @cached_property
    def tokens(self) -> int:
        """Of all that the model sees."""
        return self.opening_tokens + (self.rounds[-1].seen_tokens if self.rounds else 0)

    @cached_property
    def references(self) -> dict[int, set[int]]:
        """For each round that refers to ids of earlier ones, those. It must not be sent without them."""
        names = {name for round_ in self.rounds for name in round_.outside_names}
        if not names or all(names.isdisjoint(round_.ids) for round_ in self.rounds):
            return {}
        given_in: dict[str, int] = {}
        references = {}
        for round_ in self.rounds:
            if earlier := {given_in[name] for name in round_.outside_names if name in given_in}:
                references[round_.number] = earlier
            given_in.update(dict.fromkeys(round_.ids, round_.number))
        return references

    @cached_property
    def markers(self) -> list[dict[str, Any]]:
        """The client's cache markers, in their order."""
        return [marker for message in self.messages if message.markers for marker in message.markers]

    @cached_property
    def tied_rounds(self) -> set[int]:
        """Those that refer to another, or that another refers to."""
        return set(self.references).union(*self.references.values())

    @cached_property
    def has_large_opening(self) -> bool:
        """The user's first messages are worth a cache marker, as after a client's summary of earlier work."""
        return sum([message.tokens for message in self.opening if message.role is Role.USER]) >= _LARGE_OPENING_TOKENS

    @property
    def unfinished(self) -> Round | None:
        """The last round, if nothing answers it: the model is to go on with that reply, as after `pause_turn`."""
        return self.rounds[-1] if self.rounds and not self.rounds[-1].inputs else None

    @property
    def next_number(self) -> int:
        """Of the round that the coming reply will stand in."""
        return self.unfinished.number if self.unfinished else len(self.rounds)

    def echo_of(self, reply: Sequence[Part]) -> bytes:
        """The `echo` of the round that this reply will stand in."""
        said = [*self.unfinished.said, *reply] if self.unfinished else reply
        if not self.next_number:
            return _echo(self.opening_key, self.opening_key, said)
        before = self.rounds[self.next_number - 1]
        return _echo(before.anchor, before.key, said)

    def first_reply(self, reply: Sequence[Part] = ()) -> Sequence[Part]:
        """`reply` is the one that has just come, which may be the first or the rest of it."""
        if self.next_number:
            return self.rounds[0].said
        return [*self.unfinished.said, *reply] if self.unfinished else reply

    def family(self, reply: Sequence[Part] = ()) -> str:
        """Names all conversations that open with the same exchange."""
        echo = self.rounds[0].echo if self.next_number else self.echo_of(reply)
        return "cv_" + echo[:8].hex()
