"""Whole response bodies, within a limit."""

from typing import Any

import httpx

from gateway.errors import HttpError
from gateway.upstream.client import chunks
from gateway.wire.codings import Undecodable, decode
from gateway.wire.jsonio import loads

MAX_REPLY_BYTES = 256 << 20


def reply_too_large() -> HttpError:
    return HttpError(502, "upstream_reply_too_large", "The upstream's reply is larger than the limit of 256 MB.")


async def read_body(response: httpx.Response) -> bytes:
    body = bytearray()
    try:
        async for chunk in chunks(response):
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise reply_too_large()
    finally:
        await response.aclose()
    return bytes(body)


def decoded(response: httpx.Response, body: bytes) -> bytes:
    """The body without its content encoding, or nothing if that cannot be undone."""
    try:
        return decode(body, response.headers.get("content-encoding", ""), MAX_REPLY_BYTES)
    except (Undecodable, HttpError):
        return b""


def json_of(response: httpx.Response, body: bytes) -> Any:
    try:
        return loads(decoded(response, body))
    except (ValueError, RecursionError):
        return None


def error_message(response: httpx.Response, body: bytes) -> str:
    """The upstream's own words for an error. They may quote the request, so they go to its sender and no log."""
    value = json_of(response, body)
    value = value[0] if isinstance(value, list) and value else value
    error = value.get("error", value) if isinstance(value, dict) else decoded(response, body).decode("utf-8", "replace")
    return str(error.get("message") or error if isinstance(error, dict) else error)[:500]
