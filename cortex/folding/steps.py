"""A round taken apart for folding: what a packet says of it, and the exact texts that go to the archive."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from archive.pointer import Pointer, pointer_to
from cortex.agents.authors import Authored, authors_of
from cortex.agents.tags import claims_authority
from cortex.folding.files import Passage, arguments_of, passages_of, patched_paths
from cortex.folding.roles import user_words_in
from cortex.folding.textual import textual_exchange
from cortex.model.compose import standing_inputs
from cortex.model.conversation import Call, Result, Round, Thinking, plain_text, split_thinking, text_of
from cortex.model.memo import per_round
from cortex.text.names import names_in
from cortex.text.tokens import estimate_tokens

_TARGET_KEYS = ("file_path", "filepath", "path", "command", "cmd", "pattern", "query", "url")
_TARGET_CHARS = 90
_PATHS_CHARS = 400
_SHORT_RESULT_CHARS = 60
_NARRATION_CHARS = 600
_KEY_CHARS = 200
# A lock file or a list of checksums is nearly all names, and its packet would be as long as itself.
_MOST_NAMES = 400
_FOLDER = re.compile(r"(?<![\w./\\:~-])(?:[A-Za-z]:|~)?(?:[/\\][\w.@-]+){3,30}(?=[/\\])")
_FAILURE = re.compile(
    r"\A(?:\w+:\s*)?(?:error|fatal|traceback)\b|(?:exit(?:ed with)? code:? |<returncode>)-?[1-9]", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Item:
    """One text in the archive."""

    pointer: Pointer
    text: str
    label: str
    result: Result | None = None
    passages: tuple[Passage, ...] = ()


@dataclass(frozen=True)
class Step:
    lines: tuple[str, ...]
    """What the assistant said and did, as lines of a packet."""
    user_lines: tuple[str, ...]
    """Those of the lines whose result is an answer of the user's."""
    user_words: tuple[Authored, ...]
    items: tuple[Item, ...]
    said: str
    exchanges: tuple[tuple[Call, Result], ...]
    tokens: int
    """Of the lines and the user's words."""
    written_tokens: int
    """Of the text that it wrote into files."""

    @property
    def is_answer(self) -> bool:
        """The assistant spoke to the user and called nothing."""
        return not self.exchanges

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Only a fold needs these, while the rest is needed to decide on one."""
        folders = [name for call, _ in self.exchanges for name in _FOLDER.findall(target_of(call), 0, _PATHS_CHARS)]
        texts = [self.said, *(plain_text(part) for exchange in self.exchanges for part in exchange)]
        return (*folders, *names_in("\n".join(texts))[:_MOST_NAMES])


def failed(result: Result) -> bool:
    return result.is_error or bool(_FAILURE.search(result.text, 0, 200))


def quoted(text: str) -> str:
    """Text from a tool on one line, unable to close the packet or open a block of its own."""
    return json.dumps(text, ensure_ascii=False).replace("<", "\\u003c").replace("\u2028", "\\u2028")


def target_of(call: Call) -> str:
    fields = arguments_of(call)
    by_key = {key.lower(): value for key, value in reversed(fields)}
    named = " ".join(by_key[key] for key in _TARGET_KEYS if key in by_key)
    text = named or " ".join(value for _, value in fields)
    if "*** " in text and (patched := patched_paths(text)):
        text = " ".join(patched)
    return re.sub(r"\A```\w*\n|\n```\s*\Z", "", text)


def _short_paths(text: str) -> str:
    """A deep path keeps its last folder. The packet's names give each folder in full, once."""
    head = _FOLDER.sub(lambda folder: "..." + folder[0][max(map(folder[0].rfind, "/\\")) :], text[:_PATHS_CHARS])
    return head + text[_PATHS_CHARS:]


def _leaves(arguments: Any) -> Iterator[tuple[str, str]]:
    """Each value without JSON's escapes, under its whole path, such as `edits[0].old`."""
    pending = [("", arguments)]
    while pending:
        path, value = pending.pop()
        if value and isinstance(value, dict):
            pending += [(f"{path[-_KEY_CHARS:]}.{key}", inner) for key, inner in reversed(value.items())]
        elif value and isinstance(value, list):
            pending += reversed([(f"{path[-_KEY_CHARS:]}[{at}]", inner) for at, inner in enumerate(value)])
        else:
            yield path.removeprefix("."), value if isinstance(value, str) else json.dumps(value)


def call_record(call: Call, output: str) -> tuple[str, str]:
    """The target as a packet shows it, and the text for the archive."""
    short = _short_paths(target_of(call))
    shown = short if len(short) <= _TARGET_CHARS else short[:_TARGET_CHARS] + "..."
    # Where the packet's line holds all that the call said, the archived text is the bare result.
    if (list(call.value.values()) if isinstance(call.value, dict) else [call.value]) in ([], [shown]):
        return shown, output
    arguments = "\n".join(f"{path}:\n{value}" if path else value for path, value in _leaves(call.value))
    return shown, f"--- call ---\n{arguments}\n--- result ---\n{output}"


def _call_item(call: Call, result: Result) -> Item:
    shown, text = call_record(call, result.text)
    label = f"{quoted(call.name)[1:-1]} {quoted(shown)}"
    return Item(pointer_to(text), text, label, result, passages_of(call, result.text, failed(result)))


def _call_line(item: Item, result: Result, user_words: str) -> str:
    outcome, lines = "error" if failed(result) else "ok", item.text.count("\n") + 1
    if user_words == result.text or len(result.text) <= _SHORT_RESULT_CHARS:
        return f"{item.pointer} {item.label} {outcome} {quoted(result.text)}"
    return f"{item.pointer} {item.label} {outcome} {lines} lines" + f", with {quoted(user_words)}" * bool(user_words)


def _narration(text: str, items: list[Item]) -> list[str]:
    lines = [f"> {line}" for line in text.strip().splitlines() if line.strip()]
    if len(text) <= _NARRATION_CHARS and not claims_authority(text):
        return lines
    items.append(item := Item(pointer_to(text), text, "assistant's text"))
    opening = [line for line in lines[:1] if len(line) <= _NARRATION_CHARS and not claims_authority(line)]
    return [*opening, f"{item.pointer} the assistant's whole text, {len(lines)} lines"]


def _step(round_: Round, said: str, exchanges: list[tuple[Call, Result]], user_words: tuple[Authored, ...]) -> Step:
    tagged, said = split_thinking(said)
    plain = [part.text for part in round_.said if isinstance(part, Thinking) and not part.sealed_size]
    items: list[Item] = []
    lines: list[str] = []
    if (thinking := "\n".join(filter(None, [*plain, tagged]))).strip():
        items.append(Item(pointer_to(thinking), thinking, "reasoning"))
        lines.append(f"{items[0].pointer} reasoning")
    lines += _narration(said, items)
    user_lines = []
    for call, result in exchanges:
        items.append(_call_item(call, result))
        lines.append(_call_line(items[-1], result, from_user := user_words_in(call, result)))
        user_lines += lines[-1:] * bool(from_user)
    size = estimate_tokens("\n".join([*lines, *(words.text for words in user_words)]))
    written = sum(passage.tokens for item in items for passage in item.passages if passage.written)
    return Step(tuple(lines), tuple(user_lines), user_words, tuple(items), said, tuple(exchanges), size, written)


@per_round
def _native_step(round_: Round) -> Step:
    standing = standing_inputs(round_)
    inputs = [message for message in round_.inputs if message not in standing]
    words = tuple(words for message in inputs for words in authors_of(message))
    exchanges = [(call, result) for call, result in round_.exchanges if result]
    return _step(round_, text_of(round_.said), exchanges, words)


@per_round
def _textual_step(round_: Round) -> Step:
    if (exchange := textual_exchange(round_)) is None:
        return _native_step(round_)
    return _step(round_, exchange[0], [exchange[1:]], ())


def step_of(round_: Round, textual: bool) -> Step:
    return _textual_step(round_) if textual else _native_step(round_)
