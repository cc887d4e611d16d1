"""What a conversation has put away, worked out from the client's own history. It mends the archive if that is lost."""

from functools import cached_property

from archive.pointer import pointer_to, pointers_in
from cortex.folding.archived import Origin, archived_texts
from cortex.folding.fold import Draft
from cortex.folding.packet import full_log
from cortex.model.conversation import Opaque, Role
from cortex.recall.attachments import media_by_pointer


class FoldedTexts:
    def __init__(self, draft: Draft | None) -> None:
        self._draft = draft

    def __contains__(self, pointer: object) -> bool:
        """Whether the gateway put this pointer into the prompt."""
        if not self._draft or not isinstance(pointer, str):
            return False
        plan = self._draft.plan
        return any(pointer in packet.pointers for packet in plan.packets) or any(
            pointer in t for t in plan.shown.values()
        )

    @cached_property
    def texts(self) -> dict[str, str]:
        """By pointer."""
        if not (draft := self._draft):
            return {}
        rounds, plan = draft.conversation.rounds, draft.plan
        folded = {number for packet in plan.packets for number in range(packet.start, packet.end)}
        texts: dict[str, str] = {}
        for number in sorted(folded.union(range(plan.thinking_from))):
            items = archived_texts(rounds[number], draft.textual)
            texts |= {item.pointer: item.text for item in items if number in folded or item.origin is Origin.REASONING}
        # What the assistant said and ran in merged rounds is nowhere but in their log.
        logs = (full_log(rounds[packet.start : packet.end], draft.textual) for packet in plan.packets if packet.brief)
        texts |= {pointer_to(log): log for log in logs}
        for number in plan.rounds_with_shown:
            results = (item.action.result for item in archived_texts(rounds[number], draft.textual) if item.action)
            texts |= {pointer_to(result.text): result.text for result in results}
        return texts

    @cached_property
    def media(self) -> dict[str, tuple[Opaque, ...]]:
        """The images and documents that a recall of each pointer brings back."""
        return media_by_pointer(self._draft.conversation.rounds) if self._draft and not self._draft.textual else {}

    def text_of(self, pointer: str) -> str | None:
        return self.texts.get(pointer)

    def inherited(self) -> list[str]:
        """Pointers that the user brought along, as a capsule does."""
        messages = self._draft.conversation.messages if self._draft else ()
        brought = (message.text for message in messages if message.role in (Role.USER, Role.SYSTEM))
        return list(dict.fromkeys(pointer for text in brought for pointer in pointers_in(text)))
