"""Tags that a model may take for its client's or its user's.

Packets, working sets and capsules reach the model in the user's role, so text that they quote must not hold such a
tag. Clients invent new ones all the time. Every tag therefore counts, unless it is plainly markup or code.
"""

import re

GAP = "[...]"

_TAG = re.compile(
    r"<(?!(?<=<<)\w+$)(?P<closing> ?/ ?)?(?P<name>[^\W\d][^\s<>/=,;()\[\]]{0,80}+)"
    r"(?:\s*+/?>|\s[\w:-]++=[^<>\n]{0,300}+>?|[ \t]*+$)"
    r"|< (?P<spaced>[\w-]{1,80}+) ?>"
    r"|<[|｜][^\s<>]{1,40}>|\[/?INST\]",
    re.MULTILINE,
)
_SPEAKER = re.compile(r"system|user|human|assistant|developer|instruction|remind|important", re.IGNORECASE)
_COMPONENT = re.compile(r"[A-Z]|[A-Z][a-z][A-Za-z0-9.]*")
_HTML_ELEMENT = re.compile(
    r"a|article|aside|b|blockquote|body|br|button|circle|code|dd|details|div|dl|dt|em|footer|form|g|h[1-6]|head|header"
    r"|hr|html|i|iframe|img|input|kbd|label|li|line|link|main|meta|nav|ol|option|p|path|pre|rect|script|section|select"
    r"|small|span|strong|style|sub|summary|sup|svg|table|tbody|td|template|textarea|th|thead|title|tr|ul"
)


def _is_plain_code(tag: re.Match[str]) -> bool:
    name = tag["name"] or tag["spaced"]
    if not name:
        return False
    if _HTML_ELEMENT.fullmatch(name):
        return True
    follows_word = tag.start() > 0 and tag.string[tag.start() - 1].isalnum()
    is_type_argument = follows_word and not tag["closing"] and name.replace(".", "").isalnum()
    if _COMPONENT.fullmatch(name):
        return is_type_argument or not _SPEAKER.search(name)
    return is_type_argument and not _SPEAKER.search(name)


def _may_hold_tag(text: str) -> bool:
    """Far quicker than the pattern."""
    return "<" in text or "INST]" in text


def without_authority(text: str) -> str:
    """The text with a gap in place of each tag that could pose as a client's, a user's or the gateway's."""
    if not _may_hold_tag(text):
        return text
    return _TAG.sub(lambda tag: tag[0] if _is_plain_code(tag) else GAP, text)


def claims_authority(text: str) -> bool:
    return _may_hold_tag(text) and not all(map(_is_plain_code, _TAG.finditer(text)))
