"""What a packet says of one round."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from cortex.agents.actions import Action
from cortex.agents.authors import Authored, authors_of
from cortex.agents.files import FileText, file_texts
from cortex.agents.material import Material, material_of
from cortex.agents.replies import possible_user_words
from cortex.agents.tags import claims_authority
from cortex.folding.archived import FOLDER, PATHS_CHARS, ArchivedText, Origin, archived_texts, short_target
from cortex.model.compose import standing_inputs
from cortex.model.conversation import Result, Round, plain_text
from cortex.model.memo import per_round
from cortex.text.names import names_in
from cortex.text.tokens import estimate_tokens

_SHORT_RESULT_CHARS = 60
_OPENING_CHARS = 600
# A lock file or a list of checksums is nearly all names, and its packet would be as long as itself.
_MOST_NAMES = 400
_ERROR = re.compile(
    r"\A(?:\w+:\s*)?(?:error|fatal|traceback)\b|(?:exit(?:ed with)? code:? |<returncode>)-?[1-9]", re.IGNORECASE
)


@dataclass(frozen=True)
class RoundLog:
    material: Material
    lines: tuple[str, ...]
    """What the assistant said and did."""
    user_lines: tuple[str, ...]
    """Those of the lines whose result may be an answer of the user's."""
    messages: tuple[Authored, ...]
    file_texts: tuple[FileText, ...]

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens("\n".join([*self.lines, *(message.text for message in self.messages)]))

    @cached_property
    def written_tokens(self) -> int:
        return sum(text.tokens for text in self.file_texts if text.written)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Only a fold needs these, while the rest is needed to decide on one."""
        actions = self.material.actions
        folders = [name for action in actions for name in FOLDER.findall(action.target, 0, PATHS_CHARS)]
        texts = [self.material.said, *(plain_text(part) for action in actions for part in (action.call, action.result))]
        return (*folders, *names_in("\n".join(texts))[:_MOST_NAMES])


def logged_as_error(result: Result) -> bool:
    return result.is_error or bool(_ERROR.search(result.text, 0, 200))


def quoted(text: str) -> str:
    """Text from a tool on one line, unable to close the packet or open a block of its own."""
    return json.dumps(text, ensure_ascii=False).replace("<", "\\u003c").replace("\u2028", "\\u2028")


def call_label(action: Action) -> str:
    return f"{quoted(action.call.name)[1:-1]} {quoted(short_target(action.call))}"


def file_texts_of(action: Action) -> tuple[FileText, ...]:
    return file_texts(action.call, action.result.text, logged_as_error(action.result))


def _call_line(archived: ArchivedText, action: Action, user_words: str) -> str:
    result = action.result
    line = f"{archived.pointer} {call_label(action)} {'error' if logged_as_error(result) else 'ok'}"
    if user_words == result.text or len(result.text) <= _SHORT_RESULT_CHARS:
        return f"{line} {quoted(result.text)}"
    line_count = archived.text.count("\n") + 1
    return f"{line} {line_count} lines, with {quoted(user_words)}" if user_words else f"{line} {line_count} lines"


def _narration(said: str, archived: ArchivedText | None) -> list[str]:
    lines = [f"> {line}" for line in said.strip().splitlines() if line.strip()]
    if archived is None:
        return lines
    opening = [line for line in lines[:1] if len(line) <= _OPENING_CHARS and not claims_authority(line)]
    return [*opening, f"{archived.pointer} the assistant's whole text, {len(lines)} lines"]


def _log(round_: Round, textual: bool) -> RoundLog:
    material, texts = material_of(round_, textual), archived_texts(round_, textual)
    lines = [f"{text.pointer} reasoning" for text in texts if text.origin is Origin.REASONING]
    lines += _narration(material.said, next((text for text in texts if text.origin is Origin.REPLY), None))
    user_lines = []
    for text in texts:
        if action := text.action:
            user_words = possible_user_words(action.call, action.result)
            lines.append(_call_line(text, action, user_words))
            if user_words:
                user_lines.append(lines[-1])
    standing = standing_inputs(round_)
    inputs = [message for message in round_.inputs if message not in standing] if material.messages else []
    messages = tuple(text for message in inputs for text in authors_of(message))
    files = tuple(text for action in material.actions for text in file_texts_of(action))
    return RoundLog(material, tuple(lines), tuple(user_lines), messages, files)


@per_round
def _native_log(round_: Round) -> RoundLog:
    return _log(round_, textual=False)


@per_round
def _textual_log(round_: Round) -> RoundLog:
    return _log(round_, textual=True)


def log_of(round_: Round, textual: bool) -> RoundLog:
    return _textual_log(round_) if textual else _native_log(round_)
