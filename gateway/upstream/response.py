"""An upstream's response, whichever HTTP client brought it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from gateway.errors import HttpError
from gateway.wire.codings import Undecodable, decode, is_plain
from gateway.wire.jsonio import loads

Headers = list[tuple[bytes, bytes]]
"""With names in lower case."""

CREDENTIAL_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
MAX_REPLY_BYTES = 256 << 20
_MOST_PADDING = 1 << 16


def broken_reply(cause: str) -> HttpError:
    return HttpError(502, "upstream_broke_off", f"The upstream's reply is incomplete: {cause}.")


def reply_too_large() -> HttpError:
    return HttpError(502, "upstream_reply_too_large", "The upstream's reply is larger than the limit of 256 MB.")


async def _resumed(beginning: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield beginning
    async for chunk in rest:
        yield chunk


class Response:
    """From the arrival of its head. Whoever asked for it must close it."""

    def __init__(
        self, status: int, headers: Headers, chunks: AsyncIterator[bytes], close: Callable[[], Awaitable[None]]
    ) -> None:
        self.status = status
        self.headers = headers
        self.chunks = chunks
        """The body as it arrives, still in its content encoding. It raises `HttpError` if that breaks off."""
        self.close = close
        self.body: bytes | None = None
        """Once it has been read whole."""
        self._parsed: Any = None

    def header(self, name: bytes) -> str:
        return b", ".join([value for key, value in self.headers if key == name]).decode("latin-1")

    async def is_stream(self) -> bool:
        """Some servers give a stream another content type, or none, and SDKs read it all the same."""
        if self.body is not None:
            return False
        content_type = self.header(b"content-type")
        if "event-stream" in content_type:
            return True
        if not is_plain(self.header(b"content-encoding")):
            return not content_type
        beginning = b""
        async for chunk in self.chunks:
            beginning += chunk
            if len(beginning.lstrip()) >= len(b"event:") or len(beginning) > _MOST_PADDING:
                break
        self.chunks = _resumed(beginning, self.chunks)
        return beginning.lstrip().startswith((b"data:", b"event:", b":"))

    async def read(self) -> bytes:
        """Read the body whole, within the limit, and close the response."""
        if self.body is None:
            body = bytearray()
            try:
                async for chunk in self.chunks:
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise reply_too_large()
            finally:
                await self.close()
            self.body = bytes(body)
        return self.body

    def decoded(self) -> bytes:
        """The body that was read, without its content encoding, or nothing if that cannot be undone."""
        try:
            return decode(self.body or b"", self.header(b"content-encoding"), MAX_REPLY_BYTES)
        except (Undecodable, HttpError):
            return b""

    def json(self) -> Any:
        """Of the body that was read, or None."""
        if self._parsed is None:
            with suppress(ValueError, RecursionError):
                self._parsed = loads(self.decoded())
        return self._parsed

    def error_message(self) -> str:
        """The upstream's own words for an error. They may quote the request, so they go to its sender and no log."""
        error = self.json()
        if isinstance(error, list) and error:  # Gemini wraps it.
            error = error[0]
        if not isinstance(error, dict):
            return self.decoded()[:500].decode("utf-8", "replace")
        error = error.get("error", error)
        if isinstance(error, dict):
            error = error.get("message") or error
        return str(error)[:500]

    def as_error(self) -> HttpError:
        """Clients decide by an error's type whether to try again, so the upstream's own object is kept."""
        body = self.json()
        fields = body.get("error") if isinstance(body, dict) else None
        message = f"The upstream answered {self.status}: {self.error_message()}"
        return HttpError(self.status, "upstream_error", message, fields if isinstance(fields, dict) else None)
