"""Where sentences end, in prose as people type it: with lists, abbreviations and no capitals."""

import re

_STOPS = (".", "!", "?", "。", "！", "？")
_CLOSERS = "\"'”’)]*_」』）"
_ABBREVIATIONS = ("e.g.", "i.e.", "vs.", "cf.", "approx.", "mr.", "mrs.", "dr.")
_CLOSING = f"[{re.escape(_CLOSERS)}]{{0,3}}"
# A stop inside a word, as in 3.14 or main.py, ends nothing. Scripts without spaces put none after their stops.
_STOP = re.compile(rf"[.!?]{_CLOSING}(?=\s)|[。！？](?![。！？]){_CLOSING}")
_LIST_NUMBER = re.compile(r"[\s>#*-]{0,12}\d{1,3}\.")


def _ends_sentence(line: str, stop: re.Match[str]) -> bool:
    if stop[0] != ".":
        return True
    if _LIST_NUMBER.fullmatch(line, 0, stop.end()):
        return False
    last_word = line[max(stop.end() - 10, 0) : stop.end()].split()[-1]
    return last_word.lstrip("([\"'").lower() not in _ABBREVIATIONS


def split_sentences(text: str) -> list[str]:
    """The sentences in order, each verbatim but for white space around it. A line break always ends one."""
    pieces = []
    for line in text.split("\n"):
        start = 0
        for stop in _STOP.finditer(line):
            if _ends_sentence(line, stop):
                pieces.append(line[start : stop.end()])
                start = stop.end()
        pieces.append(line[start:])
    return [sentence for sentence in map(str.strip, pieces) if sentence]


def is_finished(sentence: str) -> bool:
    """Whether it ends with a stop, which a closing quote, bracket or emphasis may follow."""
    return sentence.rstrip().rstrip(_CLOSERS).endswith(_STOPS)
