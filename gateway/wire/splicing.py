"""Splicing for the two formats whose replies are lists of blocks: Messages, and Responses, which calls them items.

The upstream's own events are replayed for every block that stays, so nothing in them needs to be understood. Only a
block that is new, or a call that was changed, is written from scratch.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar

from gateway.wire.base import Collector, Kind, Splicer
from gateway.wire.extras import changed_ids, event_without_verdicts
from gateway.wire.jsonio import Json, dumps
from gateway.wire.shapes import depth_limited


class BlockWriter(ABC):
    """Brings one block of an amended round to the client."""

    def __init__(self, block: Json, index: int) -> None:
        self.block, self.index = block, index

    @abstractmethod
    def note_given(self, event: Json) -> None:
        """The client has this event of the block. Called for each one, before the next is asked for."""

    @abstractmethod
    def replay(self, event: Json) -> Iterator[Json]:
        """What the client should get in place of one of the upstream's events for this block."""

    @abstractmethod
    def rest(self) -> Iterator[Json]:
        """The events that the client still lacks: all of them for a new block, none for a closed one."""


class BlockSplicer(Splicer):
    collector: ClassVar[type[Collector]]
    writer: ClassVar[type[BlockWriter]]
    blocks_field: ClassVar[str]
    text_type: ClassVar[str]
    call_types: ClassVar[Collection[str]]
    framing_types: ClassVar[Collection[str]]
    """Events that open or close a whole reply. The client gets those once, however many rounds there were."""

    def __init__(self) -> None:
        self.earlier_blocks = 0
        self._has_opened = False

    @abstractmethod
    def opening(self, body: Json, sent: Sequence[Json]) -> Iterator[Json]:
        """Called for the first round: the event that opens the reply, if the client lacks it."""

    @abstractmethod
    def keep_framing(self, events: Sequence[Json], stale_ids: Collection[str]) -> None:
        """Keep for the end what one round's framing events hold."""

    @abstractmethod
    def owners(self, blocks: Sequence[Json], events: Sequence[Json]) -> Iterator[int | None]:
        """For each event, the position of the block that it is about."""

    def outgoing(self, event: Json) -> Json:
        """A block's event on its way to the client."""
        return event

    @depth_limited
    def complete(self, body: Json, sent: Sequence[Json], held: Sequence[Json]) -> list[Json]:
        events, collector = [*sent, *held], self.collector()
        kinds = [collector.read(event) for event in events]
        old_blocks, new_blocks = collector.body()[self.blocks_field], body[self.blocks_field]
        stale_ids = changed_ids(self.calls_in(old_blocks), self.calls_in(new_blocks))
        writers = [self.writer(block, self.earlier_blocks + at) for at, block in enumerate(new_blocks)]
        heirs = {old: writers[new] for old, new in self._new_positions(old_blocks, new_blocks).items()}
        owners = list(self.owners(old_blocks, events))
        streamed = {heirs[owner] for owner in owners if owner in heirs}
        unstreamed = deque(writer for writer in writers if writer not in streamed)

        completing = [] if self._has_opened else list(self.opening(body, sent))
        self._has_opened = True
        self.keep_framing([event for event in events if event.get("type") in self.framing_types], stale_ids)
        for event, owner in zip(sent, owners, strict=False):
            if owner in heirs:
                heirs[owner].note_given(event)
        for event, kind, owner in zip(held, kinds[len(sent) :], owners[len(sent) :], strict=True):
            kept = event_without_verdicts(event, stale_ids) if kind is Kind.UNKNOWN else event
            if kept is None or event.get("type") in self.framing_types:
                continue
            if owner is None:
                completing.append(self.renumber(kept) or kept)
            elif heir := heirs.get(owner):
                while unstreamed and unstreamed[0].index < heir.index:  # Clients expect blocks to open in order.
                    writer = unstreamed.popleft()
                    completing += self._give(writer, writer.rest())
                completing += self._give(heir, heir.replay(kept))
        for writer in writers:
            completing += self._give(writer, writer.rest())
        self.earlier_blocks += len(new_blocks)
        return completing

    def _give(self, writer: BlockWriter, events: Iterator[Json]) -> Iterator[Json]:
        for event in events:
            writer.note_given(event)
            yield self.outgoing(event)

    @classmethod
    def calls_in(cls, blocks: Sequence[Json]) -> list[Json]:
        return [block for block in blocks if block.get("type") in cls.call_types]

    def _new_positions(self, old_blocks: Sequence[Json], new_blocks: Sequence[Json]) -> dict[int, int]:
        """Where each block that stays has gone. A text may have been reworded; any other block is as it was."""
        waiting: defaultdict[bytes, deque[int]] = defaultdict(deque)
        for position, block in enumerate(old_blocks):
            waiting[self._likeness(block)].append(position)
        positions, latest = {}, -1
        for position, block in enumerate(new_blocks):
            candidates = waiting[self._likeness(block)]
            while candidates and candidates[0] <= latest:
                candidates.popleft()
            if candidates:
                latest = candidates[0]
                positions[latest] = position
        return positions

    def _likeness(self, block: Json) -> bytes:
        if block.get("type") == self.text_type:
            return dumps([self.text_type, block.get("id")])
        return dumps(block)
