"""Finds tool calls that a model wrote in its chat template's markup and that the server left in the text.

Markup counts only where it ends the text and is not quoted. Reading is linear: at most a few openers are tried.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import islice

from cortex.check.answers import after_reasoning
from cortex.check.dialects import DSML, BrokenMarkup, WrittenCall, read_element
from cortex.check.jsontext import unfenced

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
    "<｜｜DSML｜｜",
    "<|DSML|",
    "<||DSML||",
    "<|tool_call>",
    "<start_function_call>",
    "<|start|>assistant to=",
    "<|start|>assistant<|channel|>commentary to=",
    "<|start|>assistant<|channel|>analysis to=",
    "<|channel|>commentary to=",
    "<|channel|>analysis to=",
    "to=functions.",
)
"""A stream holds its text back from any of these."""

_MAX_OPENERS = 32
_OPENER = re.compile("|".join(map(re.escape, OPENERS)))
_AROUND_CALLS = re.compile(
    rf"(?:\s|</?(?:minimax:|{DSML})?(?:tool_calls?|function_calls|calls)>|</function>|</think>|\[TOOL_CALLS\]"
    r"|<\|(?:python_tag|eo[mt]_id|im_end|tool_calls_section_(?:begin|end)|tool_call_(?:begin|end))\|>"
    r"|<｜(?:tool▁calls?▁(?:begin|end)|end▁of▁sentence)｜>|<\|tool_response>|<start_function_response>)*+"
)
_CLOSERS = ("</tool_call>", "</function>", "invoke>", "calls>", ":tool_call>", "|>", "｜>", "_function_call>")
_UNOPENED = re.compile(r'^\{\s*+"name"', re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)", re.MULTILINE)
# Reasoning as gpt-oss and Gemma mark it.
_CHANNEL_REASONING = re.compile(
    r"\A\s*+(?:<\|channel\|>analysis<\|message\|>.*?<\|end\|>|<\|channel>thought.*?<channel\|>)", re.DOTALL
)


@dataclass
class Markup:
    start: int
    calls: list[WrittenCall] = field(default_factory=list)
    problem: str | None = None
    """Why the calls cannot be taken as they stand."""
    tagged: bool = True
    """False for plain JSON, which anyone may write."""


def _past_wrappers(text: str, at: int) -> int:
    wrappers = _AROUND_CALLS.match(text, at)
    return wrappers.end() if wrappers else at


def _read_run(text: str, start: int) -> tuple[Markup, int]:
    """The run of markup from `start`, and where it ends."""
    markup, at = Markup(start), _past_wrappers(text, start)
    while at < len(text):
        try:
            calls, at = read_element(text, at)
        except BrokenMarkup as broken:
            if not broken.cut_off and not text.endswith(_CLOSERS):
                break
            markup.calls.append(WrittenCall(broken.name, {}))
            markup.problem = "is cut off" if broken.cut_off else "is malformed"
            return markup, len(text)
        if not calls:
            break
        markup.calls += calls
        at = _past_wrappers(text, at)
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


def _opening_json(text: str) -> Markup | None:
    inside = unfenced(text)
    if not inside.startswith(("{", "[")) or inside.startswith(OPENERS):
        return None
    markup, end = _read_run(inside, 0)
    if not markup.calls or end < len(inside):
        return None
    # Some templates write the opening tag themselves.
    return replace(markup, tagged=text.endswith("</tool_call>"))


def find_markup(text: str) -> Markup | None:
    """The calls with which a text ends."""
    text = text.rstrip()
    if markup := _opening_json(text):
        return markup
    starts = [opener.start() for opener in islice(_OPENER.finditer(text), _MAX_OPENERS)]
    if text.endswith("</tool_call>") and (unopened := _UNOPENED.search(text, 0, starts[0] if starts else len(text))):
        starts.insert(0, unopened.start())
    read_to, follows_other_calls = 0, False
    for start in starts:
        if start < read_to:
            continue
        # A quoted run is read too, so that the openers inside it are passed over.
        markup, read_to = _read_run(text, start)
        if not markup.calls or _is_quoted(text, start):
            continue
        if read_to == len(text):
            if follows_other_calls and not markup.problem:
                markup.problem = "is mixed with prose"
            return markup
        follows_other_calls = True
    return None


def follows_prose(text: str, markup: Markup) -> bool:
    """Whether the reply says anything before its markup. Reasoning is not said."""
    return bool(after_reasoning(_CHANNEL_REASONING.sub("", text[: markup.start])).strip())


def text_before(text: str, markup: Markup) -> str:
    """What stays of a text once its calls are promoted. A stream has sent everything ahead of the first opener."""
    if text.startswith(OPENERS, markup.start):
        kept = text[: markup.start]
        return f"{kept}</think>" if "<think>" in kept and "</think>" not in kept else kept
    if markup.start == 0:
        return text.removesuffix(text.lstrip())
    return text
