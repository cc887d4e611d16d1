"""Reading and writing the files that commands are given."""

import os
import sys
import tempfile
from pathlib import Path

from gateway.errors import InputError

MAX_FILE_BYTES = 1 << 30


def read_bytes(path: Path) -> bytes:
    """The whole file, or standard input for `-`."""
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if too_large or len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB")
    return data


def as_text(data: bytes, origin: object) -> str:
    """UTF-8 without its byte-order mark, with every line ending read as a newline."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}, line {line}: not UTF-8 text; save it as UTF-8") from error


def read_text(path: Path) -> str:
    return as_text(read_bytes(path), path)


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner only: no reader ever sees half of it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
