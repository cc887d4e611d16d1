"""Content encodings, decoded a piece at a time so that a small body cannot become a huge one."""

import zlib
from collections.abc import Callable, Iterator

import brotli
import zstandard

from cortex.settings.units import format_size
from gateway.errors import HttpError

_PIECE = 1 << 20
# zstd has no output limit, but a block of at least 4 bytes gives at most 128 KB.
_ZSTD_INPUT = 64

Pieces = Callable[[bytes], Iterator[bytes]]


def _zlib() -> Pieces:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def pieces(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        while data:
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32) if stream.eof else stream
            yield stream.decompress(data, _PIECE)
            data = stream.unused_data if stream.eof else stream.unconsumed_tail

    return pieces


def _zstd() -> Pieces:
    stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
    return lambda data: (stream.decompress(data[at : at + _ZSTD_INPUT]) for at in range(0, len(data), _ZSTD_INPUT))


def _brotli() -> Pieces:
    stream = brotli.Decompressor()

    def pieces(data: bytes) -> Iterator[bytes]:
        while piece := stream.process(data, output_buffer_limit=_PIECE):
            yield piece
            data = b""

    return pieces


_CODINGS = {"gzip": _zlib, "x-gzip": _zlib, "deflate": _zlib, "zstd": _zstd, "br": _brotli}


class Undecodable(Exception):
    pass


def too_large(limit: int) -> HttpError:
    return HttpError(413, "request_too_large", f"The body is larger than the gateway's limit of {format_size(limit)}.")


def is_plain(coding: str) -> bool:
    return coding.strip().lower() in ("", "identity")


class Decoder:
    def __init__(self, coding: str, limit: int) -> None:
        if not (start := _CODINGS.get(coding.strip().lower())):
            raise Undecodable("its content encoding is unknown")
        self._pieces, self._limit, self._size = start(), limit, 0

    def pieces(self, data: bytes) -> Iterator[bytes]:
        try:
            for piece in self._pieces(data):
                self._size += len(piece)
                if self._size > self._limit:
                    raise too_large(self._limit)
                yield piece
        except (zlib.error, zstandard.ZstdError, brotli.error) as error:
            raise Undecodable("it is not in the content encoding that it names") from error


def decode(data: bytes, coding: str, limit: int) -> bytes:
    return data if is_plain(coding) else b"".join(Decoder(coding, limit).pieces(data))
