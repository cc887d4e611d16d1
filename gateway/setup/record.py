"""What setup has changed, kept in the home so that it can be taken back."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec

from gateway.errors import InputError
from gateway.files import read_text, write_text
from gateway.setup.documents import Document, Keys

RECORD_FILE = "setup.json"


@dataclass
class ChangedFile:
    owner: str
    """A client's command, or a part of the gateway."""
    original: str | None
    written: str | None
    keys: list[Keys]
    """Where setup has put a value. A file without any is setup's as a whole."""
    made_folders: list[str]
    """Innermost first."""

    def changed_since(self, current: Document) -> list[Keys]:
        """Those of setup's keys to which someone has given another value."""
        written = Document(current.path, self.written)
        return [keys for keys in self.keys if current.get(*keys) != written.get(*keys)]

    def restored(self, current: Document) -> Document:
        """Byte for byte if nothing else has changed the file. Otherwise only setup's own values go back."""
        original = Document(current.path, self.original)
        if current.text == self.written or not self.keys:
            return original
        theirs = self.changed_since(current)
        for keys in self.keys:
            if current.text is None or keys in theirs:
                continue
            current = current.edited({keys: original.get(*keys)})
            for depth in reversed(range(1, len(keys))):
                parent = keys[:depth]
                if current.get(*parent) == {} and original.get(*parent) is None:
                    current = current.edited({parent: None})
        return current


@dataclass
class Record:
    origin: str = ""
    """The gateway's address, as the clients were told it."""
    version: str = ""
    """Of the gateway that the service was last started with."""
    files: dict[str, ChangedFile] = field(default_factory=dict)

    @classmethod
    def load(cls, home: Path) -> Self:
        path = home / RECORD_FILE
        try:
            return msgspec.json.decode(read_text(path), type=cls) if path.exists() else cls()
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged ({error}); delete it, and restore the clients by hand") from error

    def save(self, home: Path) -> None:
        if self.files:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_text(home / RECORD_FILE, msgspec.json.format(msgspec.json.encode(self)).decode())
        else:
            (home / RECORD_FILE).unlink(missing_ok=True)

    def without_setup(self, current: Document) -> Document:
        earlier = self.files.get(str(current.path))
        return earlier.restored(current) if earlier else current

    def note(self, owner: str, current: Document, new: Document, keys: list[Keys]) -> None:
        """Call before the file is written: restoring a change that never happened does no harm."""
        path = current.path
        folders = [str(folder) for folder in path.parents if not folder.exists()]
        if earlier := self.files.get(str(path)):
            keys, folders = list(dict.fromkeys([*earlier.keys, *keys])), earlier.made_folders
        self.files[str(path)] = ChangedFile(owner, self.without_setup(current).text, new.text, keys, folders)

    def restore(self, path: Path) -> None:
        current = Document.read(path)
        restored = self.without_setup(current)
        if restored != current:
            restored.save()
        for folder in self.files.pop(str(path)).made_folders:
            with suppress(OSError):  # It holds other files by now.
                Path(folder).rmdir()
