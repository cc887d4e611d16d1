"""Read a request's history. A request repeats the one before it, so an item is parsed only the first time."""

import random
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from msgspec import Raw
from xxhash import xxh3_128_intdigest

from cortex.model.conversation import Conversation, Message, is_result
from cortex.model.image_tokens import ImageRule
from gateway.wire.base import Wire
from gateway.wire.jsonio import parse
from gateway.wire.media import priced

_CACHE_BYTES = 100 << 20
_BYTES_PER_ITEM = 2_200
"""What the objects that are made of one item weigh, beside its text."""
_IDLE_S = 600
_CHANCE_OF_ENTRY = 0.1
_FEWEST_ITEMS = 3
_IDENTIFYING_ITEMS = slice(1, 6)
"""Not the first, which is often system text that every conversation shares or that holds a nonce."""


@dataclass(frozen=True, slots=True)
class ReadHistory:
    conversation: Conversation
    by_hash: dict[int, Message]
    size: int
    """An estimate of the memory that it takes."""


class HistoryCache:
    """The latest history of each conversation, within a size.

    Conversations take turns, so when they do not all fit, dropping the least recently used would always drop the one
    that comes next. Only idle ones make way freely. Otherwise a newcomer seldom gets in, and then in the place of
    any one, so about as many requests find their history as there are histories that fit.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._kept: OrderedDict[Hashable, tuple[ReadHistory, float]] = OrderedDict()
        self._chance = random.Random(0)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> ReadHistory | None:
        with self._lock:
            kept = self._kept.get(key)
        return kept[0] if kept else None

    def put(self, key: Hashable, history: ReadHistory, now: float) -> None:
        if history.size > self._most_bytes:
            return
        with self._lock:
            may_displace = key in self._kept or self._chance.random() < _CHANCE_OF_ENTRY
            if key in self._kept:
                self._drop(key)
            while self._bytes + history.size > self._most_bytes:
                oldest, (_, used_at) = next(iter(self._kept.items()))
                if now - used_at > _IDLE_S:
                    self._drop(oldest)
                elif may_displace:
                    self._drop(self._chance.choice(list(self._kept)))
                else:
                    return
            self._kept[key] = history, now
            self._bytes += history.size

    def _drop(self, key: Hashable) -> None:
        history, _ = self._kept.pop(key)
        self._bytes -= history.size


_cache = HistoryCache(_CACHE_BYTES)


def _read_item(wire: Wire, item: Raw, image_rule: ImageRule) -> Message:
    message = wire.read_message(parse(item))
    parts = tuple([priced(part, image_rule) for part in message.parts])
    # Results are most of a history, and every request brings their bytes again.
    source = b"" if any(map(is_result, parts)) else bytes(item)
    return Message(message.role, parts, source, message.markers, message.time, message.links)


def read_history(wire: Wire, items: Sequence[Raw], image_rule: ImageRule) -> Conversation:
    """One message for each item. Items that an earlier request had give the very same messages and rounds."""
    if len(items) < _FEWEST_ITEMS:
        return Conversation.of([_read_item(wire, item, image_rule) for item in items])
    hashes = list(map(xxh3_128_intdigest, items))
    key = wire.name, image_rule, *hashes[_IDENTIFYING_ITEMS]
    earlier = _cache.get(key)
    known = earlier.by_hash if earlier else {}
    messages = [
        known.get(hash_) or _read_item(wire, item, image_rule) for hash_, item in zip(hashes, items, strict=True)
    ]
    conversation = Conversation.of(messages, earlier.conversation if earlier else None)
    size = sum(map(len, items)) + _BYTES_PER_ITEM * len(items)
    _cache.put(key, ReadHistory(conversation, dict(zip(hashes, messages, strict=True)), size), time.monotonic())
    return conversation
