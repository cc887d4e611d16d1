"""How chat templates write one tool call. `read_element` reads any of them."""

import re
from dataclasses import dataclass
from typing import Any

from cortex.check.jsontext import JsonError, read_loose, read_loose_at

GEMMA_QUOTE = '<|"|>'
DSML = r"[｜|]{1,2}DSML[｜|]{1,2} ?"
"""DeepSeek's mark in every tag. Servers double its bars, or narrow them."""

_NAME = r"(?P<name>[\w.-]{1,128}+)"
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_ARGUMENT_OPENER = re.compile(rf"<(?:{DSML})?parameter[= ]|</?arg_key>|<arg_value>")
_CLOSER = re.compile(r"</tool_call>|</function>|invoke>|calls>|:tool_call>")
_JSON_CALL = re.compile(
    rf"""\[?\s*+\{{\s*+["']?name["']?\s*+:\s*+["']{_NAME}["']\s*+,\s*+["']?(?:arguments|parameters)"""
)


@dataclass(frozen=True, slots=True)
class WrittenCall:
    name: str
    arguments: dict[str, Any]
    """Values that stood between tags are strings, until a schema says otherwise."""
    id: str = ""
    """Where the markup carries one."""


class BrokenMarkup(Exception):
    """Markup that names a tool and then goes wrong."""

    def __init__(self, name: str, cut_off: bool) -> None:
        self.name, self.cut_off = name, cut_off


class _TaggedDialect:
    """Writes each argument between tags."""

    def __init__(self, head: str, argument: str, end: str) -> None:
        self.head = re.compile(head)
        self._argument = re.compile(rf"\s*+{argument}", re.DOTALL)
        self._end = re.compile(rf"\s*+(?:{end})")

    def read(self, text: str, head: re.Match[str]) -> tuple[WrittenCall, int]:
        at, arguments = head.end(), {}
        while argument := self._argument.match(text, at):
            key, value = argument["key"], argument["value"]
            # Without its closing tag, a value runs on into the next argument.
            if key in arguments or _ARGUMENT_OPENER.search(value):
                raise BrokenMarkup(head["name"], cut_off=False)
            arguments[key] = read_loose(value) if argument.groupdict().get("is_json") else value
            at = argument.end()
        if not (end := self._end.match(text, at)):
            rest = text[at:].lstrip()
            raise BrokenMarkup(head["name"], cut_off=rest[:1] in ("", "<") and not _CLOSER.search(rest))
        return WrittenCall(head["name"], arguments), end.end()


class _ObjectDialect:
    """Writes a name and then one object."""

    def __init__(self, head: str, end: str = "", quote: str = "") -> None:
        self.head = re.compile(rf"{head}\s*+(?=\{{)")
        self._end = re.compile(rf"(?:{end})?")
        self._quote = quote

    def read(self, text: str, head: re.Match[str]) -> tuple[WrittenCall, int]:
        arguments, at = read_loose_at(text, head.end(), self._quote)
        end = self._end.match(text, at)
        return WrittenCall(head["name"], arguments, head.groupdict().get("id", "")), end.end() if end else at


_CHANNEL = r"(?:<\|channel\|>(?:commentary|analysis))?"
_DIALECTS = (
    # Qwen3-Coder, Nemotron
    _TaggedDialect(
        head=rf"<function={_NAME}>(?!\s*+\{{)",
        argument=r"<parameter=(?P<key>[^>\n]++)>\n?+(?P<value>.*?)\n?</parameter>",
        end="</function>|</tool_call>",
    ),
    # DeepSeek from V3.2, MiniMax
    _TaggedDialect(
        head=rf'<(?:{DSML})?invoke name="{_NAME}">',
        argument=rf'<(?:{DSML})?parameter name="(?P<key>[^"\n]++)"(?P<is_json> string="false")?[^>\n]*+>'
        rf"(?P<value>.*?)</(?:{DSML})?parameter>",
        end=rf"</(?:{DSML})?invoke>",
    ),
    # GLM, which at times leaves out the tag that opens a key
    _TaggedDialect(
        head=rf"{_NAME}(?=\s*+(?:<arg_key>|</tool_call>|[\w.-]{{0,128}}+</arg_key>))",
        argument=r"(?:<arg_key>)?(?P<key>[^<\n]++)</arg_key>\s*+<arg_value>(?P<value>.*?)</arg_value>",
        end="</tool_call>",
    ),
    # Gemma 4, FunctionGemma
    _ObjectDialect(head=rf"<\|tool_call>\s*+call:{_NAME}", end=r"\s*+<tool_call\|>", quote=GEMMA_QUOTE),
    _ObjectDialect(head=rf"<start_function_call>\s*+call:{_NAME}", end=r"\s*+<end_function_call>", quote="<escape>"),
    # gpt-oss, which names the recipient before or after the channel
    _ObjectDialect(
        head=rf"(?:<\|start\|>assistant)?{_CHANNEL} ?to=functions\.{_NAME} ?{_CHANNEL}"
        r" ?(?:<\|constrain\|>)? ?(?:json|code)?<\|message\|>",
        end=r"\s*+<\|(?:call|end)\|>",
    ),
    # Kimi
    _ObjectDialect(head=rf"(?P<id>functions\.{_NAME}:\d{{1,9}})\s*+<\|tool_call_argument_begin\|>"),
    # DeepSeek V3 and R1
    _ObjectDialect(head=rf"function<｜tool▁sep｜>{_NAME}\s*+```json", end=r"\s*+```"),
    # Llama, Mistral, DeepSeek V3.1
    _ObjectDialect(
        head=rf"(?:<function=)?{_NAME}(?::\d+)?(?:>|\[ARGS\]|<\|tool_call_argument_begin\|>|<｜tool▁sep｜>)?"
    ),
)


def _as_call(value: Any) -> WrittenCall | None:
    if isinstance(value, dict) and value.keys() <= {"id", "type", "function"}:
        value = value.get("function")
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    keys = value.keys() - {"name", "id", "type"}
    if len(keys) != 1 or (key := keys.pop()) not in _ARGUMENT_KEYS:
        return None
    arguments = read_loose(value[key]) if isinstance(value[key], str) else value[key]
    if not isinstance(arguments, dict) or (arguments.get("type") == "object" and "properties" in arguments):
        return None  # With a schema in place of arguments, it is a tool's definition.
    return WrittenCall(value["name"], arguments)


def _read_json(text: str, at: int) -> tuple[list[WrittenCall], int]:
    """One object with a name and arguments, or a list of them."""
    try:
        value, end = read_loose_at(text, at)
        calls = [_as_call(each) for each in (value if isinstance(value, list) else [value])]
    except JsonError as error:
        if head := _JSON_CALL.match(text, at):
            raise BrokenMarkup(head["name"], error.cut_off) from None
        return [], at
    if not all(calls):
        return [], at
    return [call for call in calls if call], end


def read_element(text: str, at: int) -> tuple[list[WrittenCall], int]:
    """The calls written at a position and where they end; none if that is no call. Raises BrokenMarkup."""
    for dialect in _DIALECTS:
        if head := dialect.head.match(text, at):
            try:
                call, end = dialect.read(text, head)
            except JsonError as error:
                raise BrokenMarkup(head["name"], error.cut_off) from None
            return [call], end
    return _read_json(text, at)
