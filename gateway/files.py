"""Reading and writing the files that commands are given."""

import gzip
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path

from archive.compression import zstd
from gateway.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 256 << 20
"""Of a packed file that is read whole, or of one line of it."""

_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def read_bytes(path: Path) -> bytes:
    """The whole file, or standard input for `-`."""
    with _opened(path) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise _too_large(path)
    return data


class Content:
    """What a file holds once it is unpacked, read in pieces so that a small file cannot fill the memory."""

    def __init__(self, path: Path, stream: BufferedIOBase, is_packed: bool) -> None:
        self._path, self._stream, self._is_packed = path, stream, is_packed
        self._size = 0

    def lines(self) -> Iterator[bytes]:
        while line := self._take(self._stream.readline):
            yield line

    def rest(self) -> bytes:
        return self._take(self._stream.read)

    def _take(self, read: Callable[[int], bytes]) -> bytes:
        limit = MAX_UNPACKED_BYTES if self._is_packed else MAX_FILE_BYTES
        piece = read(limit + 1)
        self._size += len(piece)
        if self._size > MAX_FILE_BYTES:
            raise _too_large(self._path)
        if len(piece) > limit:
            raise InputError(f"{self._path}: unpacks to more than the limit of {limit >> 20} MiB")
        return piece


@contextmanager
def unpacked(path: Path) -> Iterator[Content]:
    """A file or standard input, which may be packed with gzip or zstd."""
    with _opened(path) as file:
        start = file.peek(len(_ZSTD_MAGIC))
        try:
            if start.startswith(_GZIP_MAGIC):
                yield Content(path, gzip.GzipFile(fileobj=file), is_packed=True)
            elif start.startswith(_ZSTD_MAGIC):
                yield Content(path, zstd.ZstdFile(file), is_packed=True)
            else:
                yield Content(path, file, is_packed=False)
        except (gzip.BadGzipFile, zlib.error, zstd.ZstdError, EOFError) as error:
            packing = "zstd" if start.startswith(_ZSTD_MAGIC) else "gzip"
            raise InputError(f"{path}: damaged {packing} file ({error})") from error


def plain_suffix(path: Path) -> str:
    """The suffix that the file has once it is unpacked, in lower case."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    is_stdin = str(path) == "-"
    try:
        with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise _too_large(path)
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: larger than the limit of 1 GiB")


def as_text(data: bytes, origin: object, first_line: int = 1) -> str:
    """UTF-8 without its byte-order mark, with every line ending read as a newline."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + first_line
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
