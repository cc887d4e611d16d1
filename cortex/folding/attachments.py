"""Images and documents in results. Each is archived as a text of its own, which its call's record points to."""

from dataclasses import dataclass

from archive.pointer import Pointer, pointer_to
from cortex.model.conversation import Archivable, Opaque, Round
from cortex.model.memo import per_round

MEDIA_HEADING = "[Gateway: an attachment, as its tool sent it.]\n"


@dataclass(frozen=True, slots=True)
class Attachment:
    pointer: Pointer
    block: Opaque
    line: str
    """What stands for it in the record of its call."""


def _archived_text(archivable: Archivable) -> str:
    return MEDIA_HEADING + archivable.json if archivable.is_media else archivable.json


def _attachment(block: Opaque, archivable: Archivable) -> Attachment:
    pointer = pointer_to(_archived_text(archivable))
    shown = pointer if archivable.is_media else archivable.json
    return Attachment(pointer, block, f"[{archivable.label}: {shown}]")


@per_round
def attachments_by_call(round_: Round) -> tuple[tuple[Attachment, ...], ...]:
    """For each call that has a result, in order. Empty for a round without any attachment."""
    results = [result for _, result in round_.exchanges if result]
    if not any(result.attachments for result in results):
        return ()
    return tuple(
        tuple(_attachment(block, block.archivable) for block in result.attachments if block.archivable)
        for result in results
    )


def attachment_texts(round_: Round) -> list[str]:
    """What goes to the archive beside the round's `archived_texts`."""
    blocks = [block for _, result in round_.exchanges if result for block in result.attachments]
    return [_archived_text(block.archivable) for block in blocks if block.archivable and block.archivable.is_media]
