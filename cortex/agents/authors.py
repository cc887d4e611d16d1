"""Whose words a message holds. Text whose author is uncertain is never the user's.

Clients put much into the user's role that no person typed: notes, open files, and the output of tools.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from cortex.model.conversation import Message, Text

# Clients wrap the person's own words in these. A block in any other tag may be anybody's.
_WRAPPERS = (
    "task|user_query|user_message|user_request|userRequest|feedback|answer|pr_description|issue|issue_description"
)
_WRAPPER = re.compile(f"{_WRAPPERS}|command-args")
# In the middle of a line, only these open a block. After a backtick or a quote, a person speaks of the tag.
_INLINE_TAG = r"(?<![`'\"])(?=<(?:system-reminder|ide_selection|ide_opened_file|tool_response|tool_result)>)"
_OPENING_TAG = re.compile(
    rf"(?:(?:^|(?<=>))[ \t]{{0,40}}|(?P<inline>{_INLINE_TAG}))<(?P<name>[A-Za-z][\w:-]{{0,60}})(?: [^<>\n]{{0,500}})?>",
    re.MULTILINE,
)
_CLIENT_TAG = re.compile(r"system-reminder|(?:ide|environment|user|tool|local|bash|command)[_-].+|.+[_-]notification")
_REMINDER = "system-reminder"
_CLIENT_LINE = re.compile(
    r"</?command-args>|^\[Request interrupted.*|^Caveat: The messages below.*"
    r"|^Skill \S+ is already loaded above.*"
    r"|^(?:Read the output file to retrieve the result|Full transcript available at): \S+$",
    re.MULTILINE,
)
_CLIENT_PREAMBLE = re.compile(
    r"""\AHere(?:'s|\ is)\ a\ (?:running\ example|demonstration).*?(?:END\ OF\ (?:EXAMPLE|DEMONSTRATION)[ -]*|\Z)
      | \A\s*\#\ (?:Context\ from\ my\ IDE|Files\ mentioned\ by\ the\ user)(?:.*^\#\#\ My\ request[^\n]*|.*)
      | \A(?:\#\ AGENTS\.md\ instructions|Base\ directory\ for\ this\ skill|Stop\ hook\ feedback:
           |A\ session-scoped\ Stop\ hook\ is\ now\ active
           |\[ERROR\]\ You\ did\ not\ use|Here\ is\ (?:the|a\ summary\ of\ changes\ in\ the)\ user's\ editor\ context
           |(?:Tool|Function)\ (?:result|output|response)s?:|\[TOOL_RESULTS\]
           |I\ have\ \*added\ these\ files|Ran\ `[^\n]*`\n```).*""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# From here to the end of the message, a client has attached files.
_ATTACHMENTS = re.compile(
    r"^(?:--- Content from referenced files ---|Called the \w+ tool with the following input)", re.MULTILINE
)
# A pasted or unparsed transcript: from the assistant's label to the person's next one.
_QUOTED_REPLY = re.compile(
    r"""^(?:[#*\[ ]{0,6}(?:assistant|ai|claude|chatgpt|gemini|copilot|codex|model)(?:\ said)?[*\]]{0,2}:
          |(?:\#{1,4}\ |\*\*)(?:assistant|claude|chatgpt|gemini|copilot|codex)\**$|[⏺●]\ )
        .*?(?=^[#*\[ ]{0,6}(?:user|human|you|me)(?:\ said)?[*\]]{0,2}(?::|$)|\Z)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE | re.IGNORECASE,
)

OUTPUT_OPENING = re.compile(
    r"<returncode>-?\d+</returncode>|OBSERVATION:|Observation: |EXECUTION RESULT of \[|<tool_response>"
    r'|\{\s*"returncode":'
)
_SHELL_PROMPT = re.compile(r"\n\(Open file: .*\)\n\(Current directory: .*\)\nbash-\$\s*\Z")
_SHELL_PROMPT_CHARS = 1_000
_RESULT_HEADING = re.compile(r"\[(\w+)(?: .{0,2000}?)?\] Result:", re.DOTALL)
_TOOLS_THAT_ASK = ("ask_followup_question", "attempt_completion", "plan_mode_respond")
_REPLY_TO_TOOL = re.compile(r"<(answer|feedback|user_message)>(.*?)</\1>", re.DOTALL)
_WRITTEN_CALL_ENDS = ("</function>", "</tool_call>", "</execute_bash>", "</execute_ipython>", "</function_calls>")


class Author(Enum):
    USER = auto()
    TOOL = auto()
    CLIENT = auto()
    """Also whatever cannot be told."""


@dataclass(frozen=True, slots=True)
class Authored:
    """One text of a message in the user's role."""

    text: str
    author: Author
    typed: str = ""
    """What the person wrote of it."""


def _block_end(text: str, name: str, start: int) -> int | None:
    """What a block quotes may hold its closing tag, so it runs to the last one that can be its own."""
    closing, limit = f"</{name}>", len(text)
    if name == _REMINDER and (first := text.find(closing, start)) >= 0:
        # Reminders stand on both sides of what the person wrote.
        following = text.find(f"<{name}>", first)
        limit = following if following >= 0 else limit
    last = text.rfind(closing, start, limit)
    if last >= 0:
        return last + len(closing)
    return len(text) if _CLIENT_TAG.fullmatch(name) else None


def _outside_blocks(text: str) -> Iterator[str]:
    closed = set(re.findall(r"</([\w:-]+)>", text))
    done = 0
    for tag in _OPENING_TAG.finditer(text):
        name = tag["name"]
        if tag["inline"] is not None and name not in closed:
            continue
        if tag.start() < done or _WRAPPER.fullmatch(name) or not (name in closed or _CLIENT_TAG.fullmatch(name)):
            continue
        end = _block_end(text, name, tag.end())
        if end is None:
            closed.discard(name)
        else:
            yield text[done : tag.start()]
            done = end
    yield text[done:]


def typed_words(text: str) -> str:
    """What remains of a text in the user's role without all that a client, a tool or a model may have written."""
    text = _CLIENT_PREAMBLE.sub("\n", text)
    text = "\n".join(_outside_blocks(text))
    text = _ATTACHMENTS.split(text, maxsplit=1)[0]
    return _QUOTED_REPLY.sub("\n", _CLIENT_LINE.sub("\n", text)).strip()


def looks_like_output(text: str) -> bool:
    """In one of the forms in which agents without function calling pass on what a command printed."""
    return bool(OUTPUT_OPENING.match(text) or _SHELL_PROMPT.search(text[-_SHELL_PROMPT_CHARS:]))


def authors_of(message: Message, reply_before: str = "") -> Iterator[Authored]:
    """Each text of a message in the user's role. One that opens a result or an attachment covers those after it."""
    rest: Author | None = Author.TOOL if reply_before.rstrip().endswith(_WRITTEN_CALL_ENDS) else None
    tool_asks = False
    for text in (part.text for part in message.parts if isinstance(part, Text)):
        if rest is None and (heading := _RESULT_HEADING.match(text)):
            rest, tool_asks = Author.TOOL, heading[1] in _TOOLS_THAT_ASK
        if tool_asks and (reply := _REPLY_TO_TOOL.search(text)):
            tool_asks = False
            yield Authored(text, Author.USER, reply[2].strip())
        elif rest is not None:
            yield Authored(text, rest)
        elif looks_like_output(text.lstrip()):
            yield Authored(text, Author.TOOL)
        else:
            typed = typed_words(text)
            yield Authored(text, Author.USER if typed else Author.CLIENT, typed)
            if _ATTACHMENTS.search(text):
                rest = Author.CLIENT


def split_notes(output: str) -> tuple[str, list[str]]:
    """A tool's output, and the reminders that stand at its end, where clients add theirs."""
    opening, closing = f"<{_REMINDER}>", f"</{_REMINDER}>"
    notes: list[str] = []
    end, tail = len(output), len(output.rstrip())
    while output.endswith(closing, 0, tail):
        start = output.rfind(opening, 0, tail)
        if start < 0 or output[start - 1 : start] not in ("", "\n"):
            break
        notes.append(output[start + len(opening) : tail - len(closing)])
        end = start
        while end and output[end - 1].isspace():
            end -= 1
        tail = end
    return output[:end], notes[::-1]
