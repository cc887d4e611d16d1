"""Read what a client asks for: the body, and the gateway's own headers."""

import re
from functools import lru_cache

from cortex.check.contract import Contract, parse_contract
from gateway.contracts import load_contract
from gateway.engine.labels import LONGEST_LABEL
from gateway.errors import HttpError, InputError
from gateway.relay.context import RequestContext
from gateway.relay.ends import ClientEnd
from gateway.wire.base import Wire
from gateway.wire.codings import Undecodable, decode, is_plain
from gateway.wire.jsonio import loads
from gateway.wire.request import Request
from gateway.wire.shapes import Malformed, TooDeep, TooManyValues

# Reading a body of this size takes a few milliseconds at worst; a thread would cost most requests more.
_INLINE_BYTES = 1 << 20
_CONTRACT_NAME = re.compile(r"[\w-][\w.-]{0,99}")


def _parse(context: RequestContext, wire: Wire) -> Request | None:
    trace = context.trace
    try:
        body = decode(context.body, context.client.header(b"content-encoding"), context.settings.max_body)
        request = Request(wire, body)
    except TooDeep:
        raise HttpError(400, "too_deeply_nested", "The body's JSON is nested too deeply.") from None
    except TooManyValues as error:
        if trace.mode == "intervene":  # Unread, a folded conversation would go upstream whole.
            raise HttpError(413, "too_many_values", f"The gateway cannot read this body: {error}.") from None
        trace.reasons.append(f"the body cannot be read: {error}")
    except Undecodable as error:
        trace.reasons.append(f"the body cannot be read: {error}")
    except Malformed:
        trace.reasons.append(f"the body is not a {wire.name} request that the gateway can read")
    except HttpError:
        raise
    except Exception as error:
        trace.own_fault("the request could not be read, and went as it came", error)
    else:
        trace.prompt, trace.streamed = request.prompt, request.stream
        return request
    return None


async def read_request(context: RequestContext, wire: Wire) -> Request | None:
    """None for a body that the gateway does not understand, which is the upstream's to judge."""
    if len(context.body) > _INLINE_BYTES or not is_plain(context.client.header(b"content-encoding")):
        request = await context.upstream.run_slow(lambda: _parse(context, wire))
    else:
        request = _parse(context, wire)
    pinned = context.upstream.pinned_model
    if pinned and (request is None or request.prompt.model != pinned):
        asked = f"asks for {request.prompt.model[:LONGEST_LABEL]!r}" if request else "cannot be read"
        message = f"This gateway is pinned to the model {pinned!r}; the request {asked}."
        raise HttpError(400, "model_not_allowed", message)
    return request


def read_mode(client: ClientEnd, default: str) -> str:
    mode = client.header(b"x-gateway-mode").strip().lower() or default
    if mode not in ("observe", "intervene"):
        raise HttpError(400, "invalid_mode", "X-Gateway-Mode must be observe or intervene.")
    return mode


def read_budget(client: ClientEnd) -> int | None:
    if not (value := client.header(b"x-gateway-budget").strip()):
        return None
    if not re.fullmatch(r"[0-9]{1,12}", value) or not int(value):
        raise HttpError(400, "invalid_budget", "X-Gateway-Budget must be a whole number of tokens above 0.")
    return int(value)


@lru_cache(maxsize=64)
def _inline_contract(text: str) -> Contract:
    return parse_contract(loads(text))


def read_contract(context: RequestContext) -> Contract | None:
    if not (value := context.client.header(b"x-gateway-contract").strip()):
        return None
    folder = context.home / "contracts" if context.home else None
    try:
        if value.startswith("{"):
            return _inline_contract(value)
        if folder and _CONTRACT_NAME.fullmatch(value) and (path := folder / f"{value}.json").is_file():
            return load_contract(path)
        cause = "it is neither JSON nor the name of a file in the home's contracts folder"
    except (ValueError, RecursionError, InputError) as error:
        cause = str(error).replace(str(folder), "contracts") if folder else str(error)
    raise HttpError(400, "invalid_contract", f"X-Gateway-Contract: {cause}")
