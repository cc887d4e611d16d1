"""Who sent a request: the client, its own id for the conversation, and the folder that it works in."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PureWindowsPath

from cortex.model.conversation import Role, Text
from cortex.model.prompt import Prompt
from gateway.engine.labels import label
from gateway.ledger.rows import folder_key

_CLIENTS_BY_PRODUCT = {"claude-cli": "claude-code", "codex": "codex", "opencode": "opencode", "pi": "pi"}
# Another client's session header may be a credential, so only these are read.
_SESSION_HEADERS = {
    "claude-code": (b"x-claude-code-session-id",),
    "codex": (b"session-id", b"session_id"),
    "opencode": (b"x-opencode-session-id", b"x-session-id", b"x-session-affinity"),
    "pi": (b"session_id", b"x-session-affinity"),
}
_PRODUCT = re.compile(r"(?P<name>[A-Za-z][\w.-]{0,39})(/(?P<language>[A-Za-z]{2,12}) )?", re.ASCII)
_PI_INTRODUCTION = "You are an expert coding assistant operating inside pi"

_PATH = r"((?:/|[A-Za-z]:[\\/]|\\\\)[^\n<]{0,1000})"
# The most particular come first: a project's own instructions stand in the same text, and may name other folders.
_FOLDER_IN_SYSTEM_TEXT = (
    re.compile(r"- Primary working directory: " + _PATH),  # Claude Code
    re.compile(r"<env>\s{0,9}Working directory: " + _PATH),  # opencode, and Claude Code's sub-agents
    re.compile(r"\nCurrent working directory: " + _PATH),  # pi
    re.compile(r"CWD: " + _PATH + r"\nDate: "),  # claude --bare
)
_FOLDER_IN_CODEX_CONTEXT = re.compile(r"<cwd>" + _PATH + "</cwd>")


@dataclass(frozen=True, slots=True)
class Sender:
    """What is not known is empty."""

    client: str = ""
    session: str = ""
    project: str = ""
    folder_key: str = ""


def _client_name(user_agent: str) -> str:
    """`codex_exec/0.9` gives codex, `OpenAI/Python 2.1` openai-python, and `curl/8.5` curl."""
    product = _PRODUCT.match(user_agent)
    if product is None:
        return ""
    name = product["name"].lower()
    if name.startswith(("codex_", "codex-")):
        return "codex"
    if product["language"]:
        return f"{name.removeprefix('async')}-{product['language'].lower()}"
    return _CLIENTS_BY_PRODUCT.get(name, label(name))


def _system_texts(prompt: Prompt) -> Iterator[str]:
    yield prompt.instructions
    yield from (message.text for message in prompt.conversation.opening if message.role is Role.SYSTEM)


@lru_cache(maxsize=64)
def _folder_in_system(texts: tuple[str, ...]) -> str:
    for pattern in _FOLDER_IN_SYSTEM_TEXT:
        for text in texts:
            if found := pattern.search(text):
                return found[1].strip()
    return ""


def _folder_in(prompt: Prompt) -> str:
    """As the client's own text states it. What a user has typed is not searched."""
    if folder := _folder_in_system(tuple(_system_texts(prompt))):
        return folder
    said = [part.text for message in prompt.conversation.opening for part in message.parts if isinstance(part, Text)]
    for text in said:
        if text.startswith("<environment_context>") and (found := _FOLDER_IN_CODEX_CONTEXT.search(text)):
            return found[1]
    return ""


def sender_of(header: Callable[[bytes], str], prompt: Prompt | None) -> Sender:
    """`header` gives a request header's value by its lower-case name."""
    client = _client_name(header(b"user-agent"))
    if prompt and any(text.startswith(_PI_INTRODUCTION) for text in _system_texts(prompt)):
        client = "pi"  # It sends the User-Agent of the SDK that it uses.
    sessions = map(header, _SESSION_HEADERS.get(client, ()))
    sender = Sender(client, session=label(next(filter(None, sessions), "")))
    if prompt and (folder := _folder_in(prompt)):
        # Windows paths take both separators, so this reads a path of any system.
        return replace(sender, project=label(PureWindowsPath(folder).name), folder_key=folder_key(folder))
    return sender
