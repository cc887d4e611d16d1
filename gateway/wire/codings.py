"""Content encodings, decoded a piece at a time so that a small body cannot become a huge one."""

import zlib
from collections.abc import Callable, Iterator

import brotli

from archive.compression import zstd
from cortex.settings.units import format_size
from gateway.errors import HttpError

_PIECE = 1 << 20
# At the end of each frame the rest of the input is copied, so the input goes in by slices.
_INPUT_SLICE = 16 << 10
_MAX_ZSTD_FRAMES = 100_000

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
    stream = zstd.ZstdDecompressor()
    frames = 1

    def pieces(data: bytes) -> Iterator[bytes]:
        nonlocal stream, frames
        while data or not (stream.eof or stream.needs_input):
            if stream.eof:
                stream = zstd.ZstdDecompressor()
                frames += 1
                if frames > _MAX_ZSTD_FRAMES:
                    raise Undecodable(f"it has more than {_MAX_ZSTD_FRAMES:,} zstd frames")
            yield stream.decompress(data, _PIECE)
            data = stream.unused_data if stream.eof else b""

    return pieces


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
            for start in range(0, len(data), _INPUT_SLICE):
                for piece in self._pieces(data[start : start + _INPUT_SLICE]):
                    self._size += len(piece)
                    if self._size > self._limit:
                        raise too_large(self._limit)
                    yield piece
        except (zlib.error, zstd.ZstdError, brotli.error) as error:
            raise Undecodable("it is not in the content encoding that it names") from error


def decode(data: bytes, coding: str, limit: int) -> bytes:
    return data if is_plain(coding) else b"".join(Decoder(coding, limit).pieces(data))
