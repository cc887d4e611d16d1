"""A miss: the recorded reply copies something that the gateway had removed, so the model would have recalled it."""

from collections.abc import Sequence

from cortex.agents.files import file_texts
from cortex.model.conversation import Call, Message, Result, Thinking, plain_text
from cortex.model.view import Edited, Entry
from cortex.recall.answers import PAGE_TOKENS
from cortex.text.names import names_in
from cortex.text.tokens import estimate_tokens

# A shorter line can be guessed.
_COPIED_LINE_CHARS = 20


def _texts(entry: Entry) -> list[str]:
    if isinstance(entry, Message):
        return [plain_text(part) for part in entry.parts]
    if not isinstance(entry, Edited):
        return [entry.text]
    return [
        entry.texts.get(at, plain_text(part))
        for at, part in enumerate(entry.message.parts)
        if not (entry.drop_thinking and isinstance(part, Thinking))
    ]


class Misses:
    """Follows one history as it grows."""

    def __init__(self) -> None:
        self._messages_read = 0
        self._sources: list[str] = []
        self._names: set[str] = set()
        self._recalled: list[str] = []
        self.carried_tokens = 0
        """Recalled text that later requests still hold."""

    def forget_recalls(self) -> None:
        self._recalled, self.carried_tokens = [], 0

    def _copied(self, history: Sequence[Message], reply: Sequence[Message]) -> set[str]:
        """Distinctive names that stood in the history, and the lines that an edit must match."""
        new = [text for message in history[self._messages_read :] for text in _texts(message)]
        self._sources += new
        self._names.update(names_in("\n".join(new)))
        self._messages_read = len(history)
        parts = [part for message in reply for part in message.parts if not isinstance(part, Thinking | Result)]
        edits = [edit for part in parts if isinstance(part, Call) for edit in file_texts(part, "", failed=False)]
        lines = {line.strip() for edit in edits for line in edit.replaced.split("\n")}
        names = self._names.intersection(names_in("\n".join(map(plain_text, parts))))
        return names | {line for line in lines if len(line) >= _COPIED_LINE_CHARS}

    def recall(self, history: Sequence[Message], view: Sequence[Entry], reply: Sequence[Message]) -> int:
        """The tokens that the reply needs back: a page of the newest source of each thing that is gone."""
        absent = self._copied(history, reply)
        for entry in reversed(view):
            if not absent:
                return 0
            shown = "\n".join(_texts(entry))
            absent = {text for text in absent if text not in shown}
        absent = {text for text in absent if not any(text in source for source in self._recalled)}
        tokens = 0
        for source in reversed(self._sources):
            if not absent:
                break
            if found := {text for text in absent if text in source}:
                absent -= found
                self._recalled.append(source)
                tokens += min(estimate_tokens(source), PAGE_TOKENS)
        self.carried_tokens += tokens
        return tokens
