"""Reads JSON strictly, or loosely where the meaning is certain. Nothing unfinished is ever closed."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import msgspec

from cortex.check.patterns import Unmeasurable
from cortex.check.schema import MAX_DEPTH

_SPACE = re.compile(r"\s*")
_STRINGS = {quote: re.compile(rf"{quote}((?:[^{quote}\\]++|\\.)*+){quote}", re.DOTALL) for quote in "\"'"}
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_KEY = re.compile(r"[A-Za-z_$][\w$-]*")
_ATOM = re.compile(r"[\w.+-]+")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_FENCED = re.compile(r"(`{3,16}+)[\w-]*+(.*)\1", re.DOTALL)
_encode = msgspec.json.Encoder(decimal_format="number").encode


class JsonError(ValueError):
    def __init__(self, reason: str, at: int, cut_off: bool = False) -> None:
        super().__init__(f"{reason} at character {at + 1}")
        self.reason, self.at, self.cut_off = reason, at, cut_off


def _refuse_constant(name: str) -> NoReturn:
    raise JsonError(f"{name} is not a JSON number, in the value that starts", 0)


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def read_strict(text: str) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        raise JsonError(error.msg.removesuffix(" at").lower(), error.pos) from None
    except JsonError:
        raise
    except (RecursionError, ValueError) as error:
        raise Unmeasurable("the JSON is nested too deeply or holds an enormous number") from error


def write(value: Any) -> str:
    """Numbers that `read_loose` read keep every digit."""
    try:
        return _encode(value).decode()
    except UnicodeError as error:
        raise Unmeasurable("the JSON holds a lone surrogate") from error


def unfenced(text: str) -> str:
    """The inside of a text that is one code block, or else the text; trimmed either way."""
    text = text.strip()
    fenced = _FENCED.fullmatch(text) if text.endswith("```") else None
    return fenced[2].strip() if fenced else text


class _LooseReader:
    """JSON with single quotes, bare keys, trailing commas, raw line breaks and Python's constants."""

    def __init__(self, text: str, at: int, quote_token: str) -> None:
        self.text, self.at, self._quote_token = text, at, quote_token

    def _next(self) -> str:
        self.at = space.end() if (space := _SPACE.match(self.text, self.at)) else self.at
        if self.at == len(self.text):
            raise JsonError("the text stops before the value is complete", self.at, cut_off=True)
        return self.text[self.at]

    def _take(self, char: str) -> bool:
        found = self._next() == char
        if found:
            self.at += 1
        return found

    def _token(self, pattern: re.Pattern[str], what: str) -> str:
        if not (token := pattern.match(self.text, self.at)):
            raise JsonError(f"expected {what}", self.at)
        self.at = token.end()
        return token[0]

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise JsonError(f"nested more than {MAX_DEPTH} deep", self.at)
        if self._take("{"):
            return self._object(depth + 1)
        if self._take("["):
            items = []
            while not self._take("]"):
                items.append(self.value(depth + 1))
                self._comma_before("]")
            return items
        return self._string() if self._at_string() else self._atom(depth)

    def _at_string(self) -> bool:
        return self._next() in _STRINGS or self._at_quote_token()

    def _at_quote_token(self) -> bool:
        return bool(self._quote_token) and self.text.startswith(self._quote_token, self.at)

    def _verbatim_string(self) -> str:
        start = self.at + len(self._quote_token)
        end = self.text.find(self._quote_token, start)
        if end < 0:
            raise JsonError("the text stops inside the string that starts", self.at, cut_off=True)
        self.at = end + len(self._quote_token)
        return self.text[start:end]

    def _comma_before(self, closer: str) -> None:
        if not self._take(",") and self._next() != closer:
            raise JsonError(f"expected ',' or '{closer}'", self.at)

    def _object(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while not self._take("}"):
            key = self._string() if self._at_string() else self._token(_KEY, "a key")
            if key in members:
                raise JsonError("a key is given twice", self.at)
            if not self._take(":"):
                raise JsonError("expected ':'", self.at)
            members[key] = self.value(depth)
            self._comma_before("}")
        return members

    def _string(self) -> str:
        if self._at_quote_token():
            return self._verbatim_string()
        start = self.at
        if not (string := _STRINGS[self.text[start]].match(self.text, start)):
            raise JsonError("the text stops inside the string that starts", start, cut_off=True)
        self.at, inside = string.end(), string[1]
        if self.text[start] == "'":
            inside = _ESCAPE_OR_QUOTE.sub(lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), inside)
        try:
            return str(json.loads(f'"{inside}"', strict=False))
        except ValueError:
            # In "C:\dir\new" the first backslash shows that the second may be meant literally too.
            raise JsonError("an invalid escape in the string that starts", start) from None

    def _atom(self, depth: int) -> Any:
        start, atom = self.at, self._token(_ATOM, "a value")
        if atom in _WORDS:
            return _WORDS[atom]
        if not (number := _NUMBER.fullmatch(atom)):
            raise JsonError("expected a value", start, cut_off=depth > 0 and self.at == len(self.text))
        try:
            return Decimal(atom) if number.lastindex else int(atom)
        except (ValueError, InvalidOperation):
            raise JsonError("an enormous number", start) from None


def read_loose_at(text: str, at: int, quote_token: str = "") -> tuple[Any, int]:
    """The value that starts at a position, and where it ends. Text between two `quote_token`s has no escapes."""
    reader = _LooseReader(text, at, quote_token)
    return reader.value(), reader.at


def read_loose(text: str) -> Any:
    value, end = read_loose_at(text, 0)
    if text[end:].strip():
        raise JsonError("more text follows the value", end)
    return value
