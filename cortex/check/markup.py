"""Tool calls that a model wrote in its chat template's markup and that the server left in the text.

Markup counts only where it ends the text and is not quoted. Reading is linear: at most a few openers are tried.
"""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from cortex.check.jsontext import JsonError, read_loose, read_loose_at, unfenced

OPENERS: tuple[str, ...] = (
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "<minimax:tool_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
    "<｜tool▁calls▁begin｜>",
    "<｜DSML｜",
)

_MAX_OPENERS = 32
_NAME = r"(?P<name>[\w.-]{1,128}+)"
_OPENER = re.compile("|".join(map(re.escape, OPENERS)))
_FRAME = re.compile(
    r"(?:\s|</?(?:minimax:|｜DSML｜)?(?:tool_calls?|function_calls)>|</function>|</think>|\[TOOL_CALLS\]"
    r"|<\|(?:python_tag|eo[mt]_id|im_end|tool_calls_section_(?:begin|end)|tool_call_(?:begin|end))\|>"
    r"|<｜tool▁calls?▁(?:begin|end)｜>)*+"
)
_CLOSERS = ("</tool_call>", "</function>", "invoke>", "_calls>", ":tool_call>", "_end|>", "▁end｜>")
_JSON_HEAD = re.compile(
    rf"""\[?\s*+\{{\s*+["']?name["']?\s*+:\s*+["']{_NAME}["']\s*+,\s*+["']?(?:arguments|parameters)"""
)
_NAME_THEN_JSON = re.compile(
    rf"(?:<function=)?{_NAME}(?::\d+)?(?:>|\[ARGS\]|<\|tool_call_argument_begin\|>|<｜tool▁sep｜>)?\s*+(?=\{{)"
)
_UNOPENED = re.compile(r'^\{\s*+"name"', re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)", re.MULTILINE)
_ARGUMENT_OPENER = re.compile(r"<(?:｜DSML｜)?parameter[= ]|<arg_(?:key|value)>")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


@dataclass(frozen=True)
class _Tags:
    """A dialect that writes each argument between tags."""

    head: re.Pattern[str]
    argument: re.Pattern[str]
    end: re.Pattern[str]


def _tags(head: str, argument: str, end: str) -> _Tags:
    return _Tags(re.compile(head), re.compile(rf"\s*+{argument}", re.DOTALL), re.compile(rf"\s*+(?:{end})"))


_DSML = "(?:｜DSML｜)?"
_DIALECTS = (
    _tags(
        rf"<function={_NAME}>(?!\s*+\{{)",
        r"<parameter=([^>\n]++)>\n?+(.*?)\n?</parameter>",
        "</function>|</tool_call>",
    ),
    _tags(
        rf'<{_DSML}invoke name="{_NAME}">',
        rf'<{_DSML}parameter name="([^"\n]++)"[^>\n]*+>(.*?)</{_DSML}parameter>',
        rf"</{_DSML}invoke>",
    ),
    _tags(
        rf"{_NAME}(?=\s*+(?:<arg_key>|</tool_call>))",
        r"<arg_key>([^<\n]++)</arg_key>\s*+<arg_value>(.*?)</arg_value>",
        "</tool_call>",
    ),
)


@dataclass(frozen=True, slots=True)
class WrittenCall:
    name: str
    arguments: dict[str, Any]
    """Values that stood between tags are strings, until a schema says otherwise."""


@dataclass
class Markup:
    start: int
    calls: list[WrittenCall] = field(default_factory=list)
    problem: str | None = None
    """Why the calls cannot be taken as they stand."""
    tagged: bool = True
    """False for bare JSON, which is a call only if it names a tool."""


class _Broken(Exception):
    """Markup that names a tool and then goes wrong."""

    def __init__(self, name: str, cut_off: bool) -> None:
        self.name, self.cut_off = name, cut_off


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


def _read_tagged(text: str, head: re.Match[str], dialect: _Tags) -> tuple[list[WrittenCall], int]:
    at, arguments = head.end(), {}
    while (argument := dialect.argument.match(text, at)) and argument[1] not in arguments:
        if _ARGUMENT_OPENER.search(argument[2]):  # A closing tag is missing, and the value has run into the next.
            raise _Broken(head["name"], cut_off=False)
        at, arguments[argument[1]] = argument.end(), argument[2]
    if not (end := dialect.end.match(text, at)):
        rest = text[at:].lstrip()
        raise _Broken(head["name"], cut_off=rest[:1] in ("", "<") and not any(closer in rest for closer in _CLOSERS))
    return [WrittenCall(head["name"], arguments)], end.end()


def _read_element(text: str, at: int) -> tuple[list[WrittenCall], int]:
    """The calls of one element and where it ends; no calls if this is not one."""
    for dialect in _DIALECTS:
        if head := dialect.head.match(text, at):
            return _read_tagged(text, head, dialect)
    try:
        if head := _NAME_THEN_JSON.match(text, at):
            arguments, end = read_loose_at(text, head.end())
            return [WrittenCall(head["name"], arguments)], end
        head = _JSON_HEAD.match(text, at)
        value, end = read_loose_at(text, at)
        calls = [_as_call(each) for each in (value if isinstance(value, list) else [value])]
    except JsonError as error:
        if head:
            raise _Broken(head["name"], error.cut_off) from None
        return [], at
    return ([call for call in calls if call], end) if all(calls) else ([], at)


def _read(text: str, start: int) -> tuple[Markup, int]:
    """The run of markup from `start`, and where it ends."""
    markup, at = Markup(start), start
    while (at := frame.end() if (frame := _FRAME.match(text, at)) else at) < len(text):
        try:
            calls, at = _read_element(text, at)
        except _Broken as broken:
            if broken.cut_off or text.endswith(_CLOSERS):
                markup.calls.append(WrittenCall(broken.name, {}))
                markup.problem, at = "is cut off" if broken.cut_off else "is malformed", len(text)
            break
        if not calls:
            break
        markup.calls += calls
    return markup, at


def _is_quoted(text: str, at: int) -> bool:
    before = text[:at]
    line = before.rpartition("\n")[2]
    return (
        len(_FENCE.findall(before)) % 2 == 1
        or line.count("`") % 2 == 1
        or line.lstrip().startswith(">")
        or line.endswith(('"', "'", "“"))
        or line.startswith(("    ", "\t"))
    )


def _bare_json(text: str) -> Markup | None:
    inside = unfenced(text)
    if not inside.startswith(("{", "[")) or inside.startswith(OPENERS):
        return None
    markup, end = _read(inside, 0)
    return Markup(0, markup.calls, markup.problem, tagged=False) if markup.calls and end == len(inside) else None


def find_markup(text: str) -> Markup | None:
    """The calls with which a text ends."""
    text = text.rstrip()
    if markup := _bare_json(text):
        return markup
    starts = [opener.start() for opener in islice(_OPENER.finditer(text), _MAX_OPENERS)]
    if text.endswith("</tool_call>") and (unopened := _UNOPENED.search(text, 0, starts[0] if starts else len(text))):
        starts.insert(0, unopened.start())
    read_to, follows_other_calls = 0, False
    for start in starts:
        if start < read_to:
            continue
        # A quoted run is read too, so that the openers inside it are passed over.
        markup, read_to = _read(text, start)
        if not markup.calls or _is_quoted(text, start):
            continue
        if read_to == len(text):
            markup.problem = markup.problem or ("is mixed with prose" if follows_other_calls else None)
            return markup
        follows_other_calls = True
    return None


def text_before(text: str, markup: Markup) -> str:
    """What stays of a text once its calls are promoted. A stream has sent everything ahead of the first opener."""
    if not markup.tagged:
        return text[: len(text) - len(text.lstrip())]
    if not text.startswith(OPENERS, markup.start):
        return text
    kept = text[: markup.start]
    return kept + "</think>" if "<think>" in kept and "</think>" not in kept else kept
