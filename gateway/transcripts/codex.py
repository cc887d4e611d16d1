"""Codex's rollouts: Responses items, among events that mostly repeat them for the screen."""

from dataclasses import replace

from cortex.model.conversation import Message, Role, Text
from gateway.transcripts.base import Compaction, Document, Transcript, epoch, reading
from gateway.wire import WIRES
from gateway.wire.jsonio import Json

_WIRE = WIRES["responses"]
_INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>", "<skill>")


def read(document: Document) -> list[Transcript] | None:
    if not document.has(lambda line: line.get("type") in ("session_meta", "response_item") and "payload" in line):
        return None
    messages: list[Message] = []
    compactions: list[Compaction] = []
    model, first_input = None, None
    for place, line in document.entries():
        with reading(place):
            payload, time = line.get("payload") or {}, epoch(line.get("timestamp"))
            match line.get("type"), payload.get("type"):
                case "session_meta", _ if not messages:
                    if text := (payload.get("base_instructions") or {}).get("text"):
                        messages.append(Message(Role.SYSTEM, (Text(text),), time=time))
                case "turn_context", _:
                    model = payload.get("model") or model
                case "response_item", kind if kind != "ghost_snapshot":
                    messages.append(_message(payload, time))
                case "compacted", _:
                    compactions.append(Compaction(len(messages), _compacted(payload, messages, time)))
                case "event_msg", "token_count" if not first_input:
                    first_input = ((payload.get("info") or {}).get("last_token_usage") or {}).get("input_tokens")
                case "event_msg", "thread_rolled_back":
                    _roll_back(messages, payload["num_turns"])
                    compactions = [each for each in compactions if each.at <= len(messages)]
    return [Transcript(document.name, "codex", tuple(messages), (), model, first_input, tuple(compactions))]


def _message(item: Json, time: float | None) -> Message:
    message = _WIRE.read_message(item, time=time)
    is_injected = message.role is Role.USER and message.text.startswith(_INJECTED)
    return replace(message, role=Role.SYSTEM) if is_injected else message


def _compacted(payload: Json, messages: list[Message], time: float | None) -> tuple[Message, ...]:
    instructions = [message for message in messages[:1] if message.role is Role.SYSTEM]
    if items := payload.get("replacement_history"):
        return (*instructions, *(_message(item, time) for item in items))
    said = [message for message in messages if message.role is Role.USER]
    return (*instructions, *said, Message(Role.SYSTEM, (Text(payload["message"]),), time=time))


def _roll_back(messages: list[Message], turns: int) -> None:
    while turns > 0 and messages[1:]:
        turns -= messages.pop().role is Role.USER
