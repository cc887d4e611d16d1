"""Text that arrives in pieces, and text that leaves in pieces."""

from typing import Any

from gateway.wire.jsonio import Json


class Pieces(list[str]):
    """A string that is still arriving. Joining once keeps a long reply linear."""


def append_text(target: Json, key: str, piece: str) -> None:
    held = target.get(key)
    if type(held) is Pieces:
        held.append(piece)
    elif isinstance(held, str):
        target[key] = Pieces((held, piece))
    else:
        target[key] = Pieces((piece,))


def settled(value: Any) -> Any:
    """A copy in which every `Pieces` is a string."""
    if type(value) is Pieces:
        return "".join(value)
    if isinstance(value, dict):
        return {key: settled(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [settled(inner) for inner in value]
    return value


class OwedText:
    """A text that the client should end up with, and how much of it the client has."""

    def __init__(self, text: str) -> None:
        self._text, self._given = text, 0

    def note_given(self, piece: str) -> None:
        self._given += len(piece)

    def goes_on_with(self, piece: str) -> bool:
        return self._text.startswith(piece, self._given)

    @property
    def rest(self) -> str:
        return self._text[self._given :]
