"""Take setup back: first the clients, and the service only when none of them needs it any more."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.errors import GatewayError
from gateway.setup.clients import CLIENTS
from gateway.setup.documents import Document, Keys
from gateway.setup.plan import GATEWAY, SERVICE, checked_clients
from gateway.setup.record import Record
from gateway.setup.service import service_manager


@dataclass(frozen=True)
class Restoration:
    owner: str
    restored: Document
    is_exact: bool
    """The file will be byte for byte what it was."""
    kept: Sequence[Keys]
    """Keys of setup's that the user has changed since."""


def plan_undo(home: Path, names: Sequence[str]) -> list[Restoration]:
    """For the named clients, or all. In the order in which it must be done."""
    record, owners = Record.load(home), checked_clients(names) or list(CLIENTS)
    if all(file.owner in (*owners, SERVICE, GATEWAY) for file in record.files.values()):
        owners += [SERVICE, GATEWAY]
    steps = []
    for owner in owners:
        for path, file in record.files.items():
            if file.owner == owner:
                current = Document.read(Path(path))
                restored = file.restored(current)
                kept = [keys for keys in file.changed_since(current) if current.get(*keys) is not None]
                steps.append(Restoration(owner, restored, restored.text == file.original, kept))
    return steps


def undo(home: Path, steps: Sequence[Restoration]) -> None:
    """A step that fails leaves the rest recorded, so that a second call goes on from there."""
    record = Record.load(home)
    for step in steps:
        if step.owner == SERVICE:
            _remove_service(home, record, step.restored)
        else:
            record.restore(step.restored.path)
        record.save(home)


def _remove_service(home: Path, record: Record, restored: Document) -> None:
    if not (manager := service_manager(home)):
        raise GatewayError(f"found neither systemd nor launchd to stop the service in {restored.path}")
    if restored.path.exists():
        manager.stop()
    record.restore(restored.path)
    if restored.text is None:
        manager.forget()
    else:
        manager.start()  # The user had a service of their own before.
