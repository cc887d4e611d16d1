"""The trajectories of SWE-agent and mini-swe-agent, where command output may arrive as user messages."""

from gateway.transcripts.base import Session, Transcript, requests_behind
from gateway.transcripts.records import Document, reading, text_in, usage_in
from gateway.transcripts.wire_formats import as_output, read_items
from gateway.wire import WIRES
from gateway.wire.jsonio import Json

# How mini-swe-agent's interactive mode passes on what a person typed.
_FROM_A_PERSON = ("The user added a new task", "Interrupted by user", "Command not executed. The user rejected")


def read(document: Document) -> list[Transcript] | None:
    body = document.values[0]
    if not isinstance(body, dict):
        return None
    if str(body.get("trajectory_format")).startswith("mini-swe-agent"):
        kind, key = "mini-swe-agent", "messages"
    elif "history" in body and "trajectory" in body:
        kind, key = "swe-agent", "history"
    else:
        return None
    with reading(document.name):
        items = [_item(item) for item in body[key] if item.get("role") != "exit"]
        responses = {at: response for at, item in enumerate(items) if (response := _response(item))}
        usages = {at: usage for at, response in responses.items() if (usage := usage_in(response, WIRES["chat"]))}
    _, messages = read_items([(f"{document.name}, message {at}", item) for at, item in enumerate(items, 1)])
    messages = as_output(messages, _FROM_A_PERSON)
    model = text_in(next(iter(responses.values()), {}), "model") or None
    requests = tuple(requests_behind(messages, model, usages))
    return [Transcript(document.name, kind, messages, model=model, session=Session(kind), logged_requests=requests)]


def _response(item: Json) -> Json:
    """The provider's own reply, which mini-swe-agent keeps beside the message."""
    response = (item.get("extra") or {}).get("response")
    return response if isinstance(response, dict) else {}


def _item(item: Json) -> Json:
    if item.get("is_demo"):
        return {"role": "system", "content": item["content"]}
    time = (item.get("extra") or {}).get("timestamp") or _response(item).get("created")
    call_ids = item.get("tool_call_ids") or [None]
    return {"timestamp": time, "tool_call_id": call_ids[0]} | item
