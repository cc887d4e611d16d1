"""The trajectories of SWE-agent and mini-swe-agent, where command output may arrive as user messages."""

from gateway.transcripts.base import Document, Transcript, reading
from gateway.transcripts.wire_formats import as_output, read_items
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
        responses = [response for item in items if (response := (item.get("extra") or {}).get("response"))]
        first = responses[0] if responses and isinstance(responses[0], dict) else {}
        first_input = (first.get("usage") or {}).get("prompt_tokens")
    _, messages = read_items([(f"{document.name}, message {at}", item) for at, item in enumerate(items, 1)])
    return [Transcript(document.name, kind, as_output(messages, _FROM_A_PERSON), (), first.get("model"), first_input)]


def _item(item: Json) -> Json:
    extra = item.get("extra") or {}
    response = extra.get("response")
    time = extra.get("timestamp") or (response.get("created") if isinstance(response, dict) else None)
    item = {"timestamp": time, "tool_call_id": (item.get("tool_call_ids") or [None])[0]} | item
    return {"role": "system", "content": item["content"]} if item.get("is_demo") else item
