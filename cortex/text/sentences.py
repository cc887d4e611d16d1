"""Where sentences end, in prose as people type it: with lists, abbreviations and no capitals."""

import re

_STOPS = (".", "!", "?", "。", "！", "？")
_CLOSERS = "\"'”’)]*_」』）"
_ABBREVIATIONS = ("e.g.", "i.e.", "vs.", "cf.", "approx.", "mr.", "mrs.", "dr.")
_CLOSING = f"[{re.escape(_CLOSERS)}]{{0,3}}"
_NO_ABBREVIATION = "".join(rf"(?<!\b(?i:{re.escape(word)}))" for word in _ABBREVIATIONS)
# A stop inside a word, as in 3.14 or main.py, ends nothing. Scripts without spaces put none after their stops.
_STOP = re.compile(
    rf"[.!?。！？](?:(?<=[.!?])(?<!\$\?){_NO_ABBREVIATION}{_CLOSING}(?=\s)|(?<=[。！？])(?![。！？]){_CLOSING})"
)
_LIST_NUMBER = re.compile(r"[\s>#*-]{0,12}(?:Option )?(?:\d{1,3}|[A-Z])\.")


def split_sentences(text: str) -> list[str]:
    """The sentences in order, each verbatim but for white space around it. A line break always ends one."""
    pieces = []
    for line in text.split("\n"):
        start = 0
        list_number = _LIST_NUMBER.match(line)
        for stop in _STOP.finditer(line, list_number.end() if list_number else 0):
            pieces.append(line[start : stop.end()])
            start = stop.end()
        pieces.append(line[start:])
    return [sentence for sentence in map(str.strip, pieces) if sentence]


def is_finished(sentence: str) -> bool:
    """Whether it ends with a stop, which a closing quote, bracket or emphasis may follow."""
    return sentence.rstrip().rstrip(_CLOSERS).endswith(_STOPS)
