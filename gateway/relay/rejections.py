"""Errors as a turn takes them, whichever way they came: with their own status, or under HTTP 200."""

from gateway.engine.steps import Rejected
from gateway.upstream.refusals import error_in, status_meant_by
from gateway.upstream.response import Response
from gateway.wire.base import Wire
from gateway.wire.jsonio import Json, dumps
from gateway.wire.shapes import Malformed

_ERROR_BYTES = 20_000
_FULL_WINDOW = "model_context_window_exceeded"


def _as_text(error: bytes) -> str:
    return error[:_ERROR_BYTES].decode("utf-8", "replace")


def has_content(wire: Wire, body: Json) -> bool:
    try:
        return bool(wire.read_reply(body).parts)
    except Malformed:
        return False


def overflow_as_stop(wire: Wire, body: Json) -> Json | None:
    """Z.ai reports an overflow as the reason why an empty reply has ended."""
    choices = body.get("choices")
    holders = choices if isinstance(choices, list) else [body]
    reasons = [it.get("finish_reason") or it.get("stop_reason") for it in holders if isinstance(it, dict)]
    return {"code": _FULL_WINDOW} if _FULL_WINDOW in reasons and not has_content(wire, body) else None


def rejection_for(error: Json) -> Rejected:
    text = _as_text(dumps(error))
    return Rejected(status_meant_by(error, text), text)


def rejection_in(wire: Wire, response: Response) -> Rejected | None:
    """For a response that was read whole. None where it is a reply, or begins as one."""
    if response.status != 200:
        return Rejected(response.status, _as_text(response.decoded()))
    return rejection_under_200(wire, response.json())


def rejection_under_200(wire: Wire, body: object) -> Rejected | None:
    if not isinstance(body, dict):
        return None
    error = error_in(body) or overflow_as_stop(wire, body)
    return rejection_for(error) if error and not has_content(wire, body) else None
