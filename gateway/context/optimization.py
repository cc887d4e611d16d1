"""From files to a packet and its manifest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cortex.model.conversation import Message, Role, plain_text
from cortex.selection.choice import Refused
from cortex.selection.context import ChunkRecord, ContextPrompt, ContextSelector, Source
from gateway.context.folders import sources_in
from gateway.errors import InputError
from gateway.files import plain_suffix
from gateway.transcripts import read_transcript

MAX_CONTEXT_CHARS = 64_000_000

_AUTHORED_SUFFIXES = ("", ".txt", ".md", ".markdown", ".rst")
_AGENT_LOGS = ("claude-code", "codex", "opencode", "pi", "swe-agent", "mini-swe-agent")


def read_sources(paths: Sequence[Path], *, skipped_folder: Path | None = None) -> list[Source]:
    """Conversations keep their roles. A text or Markdown file is the user's own; code, data and logs are not.

    A folder stands for its text files, except those in `skipped_folder`. They are material, whoever wrote them.
    """
    files = [path for path in paths if not path.is_dir()]
    names = Counter(path.name for path in files)
    seen = {path.resolve() for path in files}
    sources = []
    for path in paths:
        if path.is_dir():
            sources += sources_in(path, seen, skipped_folder, MAX_CONTEXT_CHARS)
        else:
            sources.append(Source(path.name if names[path.name] == 1 else path.as_posix(), _messages_of(path)))
    return sources


def _messages_of(path: Path) -> tuple[Message, ...]:
    transcript = read_transcript(path)
    messages = transcript.messages
    if transcript.format == "text" and plain_suffix(path) not in _AUTHORED_SUFFIXES:
        return tuple(replace(message, role=Role.TOOL) for message in messages)
    if transcript.format in _AGENT_LOGS:
        # A client's instructions to its own model are long, and bind nothing that is asked about its log.
        return tuple(replace(each, role=Role.TOOL) if each.role is Role.SYSTEM else each for each in messages)
    return messages


def selector_for(task: str, sources: Sequence[Source]) -> ContextSelector:
    if not task.strip():
        raise InputError("the task is empty")
    size = sum(len(plain_text(part)) for source in sources for message in source.messages for part in message.parts)
    if size > MAX_CONTEXT_CHARS:
        raise InputError(f"the context holds {size:,} characters, over the limit of {MAX_CONTEXT_CHARS:,}")
    return ContextSelector(task, sources)


@dataclass(frozen=True)
class Optimization:
    result: ContextPrompt | Refused
    budget_tokens: int
    source_tokens: int
    """The prompt with the whole context."""
    records: list[ChunkRecord]

    def summary(self) -> dict[str, Any]:
        packet = self.result if isinstance(self.result, ContextPrompt) else None
        counts = Counter([record.disposition for record in self.records])
        return {
            "status": "OPTIMIZED" if packet else "REFUSED",
            "refusal": self.result.reason if isinstance(self.result, Refused) else None,
            "budget_tokens": self.budget_tokens,
            "source_tokens": self.source_tokens,
            "packet_tokens": packet.tokens if packet else None,
            "reduction": round(1 - packet.tokens / self.source_tokens, 4) if packet else None,
            "tokens_estimated": True,
            "dispositions": {disposition.value: counts[disposition] for disposition in sorted(counts)},
        }


def optimize(task: str, sources: Sequence[Source], budget_tokens: int) -> Optimization:
    selector = selector_for(task, sources)
    return Optimization(selector.select(budget_tokens), budget_tokens, selector.full().tokens, selector.records())
