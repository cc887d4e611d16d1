"""A recall of a call that gave images or documents, or of one of those, brings back the blocks themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

from cortex.folding.archived import Origin, archived_texts
from cortex.folding.attachments import attachments_by_call
from cortex.model.conversation import Opaque, Round
from cortex.text.tokens import estimate_tokens

ATTACHED = "[Gateway: an image or document.]"
NOT_ATTACHED = "[Gateway: an image or document cannot be shown here. Do not ask again; run the original call instead.]"


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str
    attachments: tuple[Opaque, ...] = ()

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text) + sum(block.tokens for block in self.attachments)

    def with_attachments(self, blocks: Sequence[Opaque], room_tokens: float) -> "Recalled":
        """With as many as there is room for, and a notice if that is not all."""
        fitting = []
        for block in blocks:
            if block.tokens <= room_tokens:
                fitting.append(block)
                room_tokens -= block.tokens
        text = self.text if len(fitting) == len(blocks) else f"{self.text}\n{NOT_ATTACHED}"
        return Recalled(text, tuple(fitting))


def media_by_pointer(rounds: Sequence[Round]) -> dict[str, tuple[Opaque, ...]]:
    """Each image or document under its own pointer, and all of a call's under the call's."""
    found: dict[str, tuple[Opaque, ...]] = {}
    for round_ in rounds:
        if not (by_call := attachments_by_call(round_)):
            continue
        records = [text for text in archived_texts(round_, textual=False) if text.origin is Origin.CALL]
        for record, attachments in zip(records, by_call, strict=True):
            media = [each for each in attachments if each.block.archivable and each.block.archivable.is_media]
            found |= {each.pointer: (each.block,) for each in media}
            found[record.pointer] = tuple(each.block for each in media)
    return found
