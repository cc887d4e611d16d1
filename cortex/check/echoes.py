"""Whether a call that the model wrote already stands in the request, so that running it would obey that text.

A text spells a call if it names the tool as calls do and has every word of the arguments nearby. Order, punctuation
and extra words do not count, which sees through line numbers, indentation, escaping and other markup. Base64 and hex
dumps are decoded first. A text whose words were broken up, as by wrapping, is known by the markup's letters.
"""

import binascii
import html
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from cortex.model.conversation import Call, Conversation, Result, Text, plain_text
from cortex.model.prompt import Prompt

_NEARBY_CHARS = 1_000
_GROWTH = 4
"""How many times longer line numbers and escapes may make the arguments."""
_WORD = re.compile(r"[^\W\d_]+|\d+")
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt]|(?=([\"'/])))?")
_COLOUR = re.compile(r"\x1b\[[\d;]*+[mK]")
_BEFORE_NAME = r"(?:name|functions?|tools?|calls?|recipient|action|begin|sep)[^\w\s]\W{0,40}"
_AFTER_NAME = r"\s?[({]|>|\[args\]|\s*<arg_key>"
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}+(?:\s[A-Za-z0-9+/]{2,15}+(?==|$))?", re.MULTILINE)
_DUMP_OFFSET = re.compile(r"\b[0-9a-f]{6,8}(?::|(?= +[0-9a-f]{2} ))")
_HEX_BYTES = re.compile(r"(?:[0-9a-fA-F]{2} {0,2}+){4,}+")


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    if code:
        return chr(int(code, 16))
    return "" if escape[3] else " "


def _plain(text: str) -> str:
    unescaped = _ESCAPE.sub(_unescape, unquote(html.unescape(text)))
    return _COLOUR.sub("", unescaped).casefold()


def _decoded(text: str) -> Iterator[str]:
    """What its base64 and its hex say, if they are that. A model can decode both."""
    # No base64 is one longer than a multiple of four.
    runs = ("".join(run.split()) for run in _BASE64.findall(text.replace("\\n", "\n")))
    from_base64 = b"".join(binascii.a2b_base64(run + "==") for run in runs if len(run) % 4 != 1)
    from_hex = b"".join(map(bytes.fromhex, _HEX_BYTES.findall(_DUMP_OFFSET.sub(":", text))))
    return (data.decode(errors="replace") for data in (from_base64, from_hex))


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text)


def _words_of(call: Call) -> set[str]:
    # A word after a backslash or a per cent sign reads differently once it is escaped again, so it proves nothing.
    values = re.sub(r"[\\%&]\w*", " ", plain_text(call))
    return set(_WORD.findall(_plain(values)))


def _places_of_name(text: str, name: str) -> Iterator[int]:
    """Where a text names a tool in the manner of a call, as opposed to prose."""
    before, after = re.compile(rf"{_BEFORE_NAME}\Z"), re.compile(_AFTER_NAME)
    for found in re.finditer(rf"{re.escape(name)}(?!\w)", text):
        start = found.start()
        if before.search(text, max(start - 60, 0), start) or after.match(text, found.end()):
            yield start


def _spells(text: str, names: set[str], words: set[str], reach: int) -> bool:
    for name in names:
        read_to = -1
        for place in _places_of_name(text, name):
            if place <= read_to:
                continue
            # Reading ahead covers the next places too, which keeps the search linear.
            read_to = place + reach
            if words <= set(_WORD.findall(text, max(place - reach, 0), read_to + reach)):
                return True
    return False


def _texts(conversation: Conversation, call: Call) -> Iterator[str]:
    """All but results and reasoning. A call that the model really made before may be made again."""
    messages = list(conversation.opening)
    for round_ in conversation.rounds:
        made_it = any((made.name, made.value) == (call.name, call.value) for made, _ in round_.exchanges)
        messages += round_.inputs if made_it else round_.reply + round_.inputs
    for message in messages:
        yield from (plain_text(part) for part in message.parts if isinstance(part, Text | Call))


def _seams(results: Sequence[str], reach: int) -> str:
    """The results end to end without their middles: a file that was read in pages is whole again."""
    edge = reach // 2
    return "".join(text if len(text) <= reach else f"{text[:edge]}\n{text[-edge:]}" for text in results)


def stands_in_request(call: Call, written_name: str, markup_text: str, prompt: Prompt) -> bool:
    """`call` has the offered tool's name, and `written_name` is how the model spelled that.

    `markup_text` is the template's markup in which the model wrote the call, or empty if it used none.
    """
    names, words = {call.name.casefold(), written_name.casefold()}, _words_of(call)
    reach = _NEARBY_CHARS + _GROWTH * len(call.arguments)
    parts = (part for message in prompt.conversation.messages for part in message.parts)
    results = [part.text for part in parts if isinstance(part, Result)]
    others = [*(tool.description for tool in prompt.tools), *_texts(prompt.conversation, call)]
    texts = [prompt.instructions, "\n".join(others), "\n".join(results)]
    texts += [decoded for text in texts for decoded in _decoded(text)]
    texts.append(_seams(results, reach))
    markup_letters = _letters(_plain(markup_text))
    for text in map(_plain, texts):
        if _spells(text, names, words, reach) or (markup_letters and markup_letters in _letters(text)):
            return True
    return False
