"""A ChatGPT export: one conversation or a list of them, each a tree of edits and regenerated replies."""

from cortex.model.conversation import Call, Message, Opaque, Part, Result, Role, Text, Thinking, text_of
from cortex.text.tokens import IMAGE_TOKENS
from gateway.transcripts.base import Session, Transcript
from gateway.transcripts.records import Document, epoch, reading, text_in
from gateway.wire.content import well_typed
from gateway.wire.jsonio import Json

_TEXT_FIELDS = ("text", "result", "user_profile", "user_instructions")


def read(document: Document) -> list[Transcript] | None:
    conversations, first = document.values, document.values[0]
    if not isinstance(first, dict) or "mapping" not in first or not first.keys() & {"current_node", "title"}:
        return None
    transcripts = []
    for number, conversation in enumerate(conversations, 1):
        with reading(f"{document.name}, conversation {number}"):
            name = f"{document.name}#{number}" if len(conversations) > 1 else document.name
            transcripts.append(_conversation(name, conversation))
    return transcripts


def _conversation(name: str, conversation: Json) -> Transcript:
    nodes = conversation["mapping"]
    leaf = conversation.get("current_node") or next(reversed(nodes), None)
    messages: list[Message] = []
    model, open_call = conversation.get("default_model_slug"), ""
    for key in _branch(nodes, leaf):
        body = nodes[key].get("message")
        if not body or not (parts := _parts(body["content"])):
            continue
        role = Role(body["author"]["role"])
        model = (body.get("metadata") or {}).get("model_slug") or model
        if role is Role.TOOL:
            files = tuple(part for part in parts if isinstance(part, Opaque))
            parts, open_call = [Result(open_call, text_of(parts), attachments=files)], ""
        elif role is Role.ASSISTANT and (tool := body.get("recipient") or "all") != "all":
            parts, open_call = [Call(key, tool, text_of(parts), freeform=True)], key
        elif body["content"].get("content_type") == "user_editable_context":
            role = Role.SYSTEM
        messages.append(Message(role, well_typed(parts), time=epoch(body.get("create_time"))))
    session = Session("chatgpt", text_in(conversation, "conversation_id"))
    return Transcript(name, "chatgpt", tuple(messages), model=str(model) if model else None, session=session)


def _branch(nodes: Json, leaf: str | None) -> list[str]:
    """The ids from the root down to `leaf`."""
    path: dict[str, None] = {}
    while leaf is not None and leaf in nodes and leaf not in path:
        path[leaf] = None
        leaf = nodes[leaf].get("parent")
    return list(reversed(path))


def _parts(content: Json) -> list[Part]:
    parts: list[Part] = [Thinking(thought.get("content") or "") for thought in content.get("thoughts") or ()]
    for piece in (*(content.get("parts") or ()), *map(content.get, _TEXT_FIELDS)):
        if isinstance(piece, dict) and "text" not in piece:
            parts.append(Opaque(str(piece.get("content_type")), IMAGE_TOKENS, str(piece.get("asset_pointer"))))
        elif piece:
            parts.append(Text(piece["text"] if isinstance(piece, dict) else piece))
    return parts
