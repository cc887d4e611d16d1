"""Masks credentials in text that leaves its conversation. Every pattern is anchored and bounded, so time is linear."""

import re

MASK = "[secret]"

_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        (?:sk|pk|rk|xai|pplx|glpat|xapp|xox[a-z]|pypi|tvly|nvapi)-(?=[\w-]{0,200}?(?:[A-Z]|\d[a-z]*\d))[\w-]{16,}
      | (?:[sr]k_(?:live|test)|whsec|gh[pousr]|github_pat|dop_v1)_\w{16,}
      | (?:hf|gsk|npm|r8)_[A-Za-z0-9]{30,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b
      | AIza[\w-]{30,}
      | ya29\.[\w-]{20,}
      | SG\.[\w-]{16,100}\.[\w-]{16,}
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:.*?-----END [A-Z ]{0,50}-----|.*)", re.DOTALL
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/]{1,200}(?=@)")
_WEBHOOK = re.compile(r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{16,}")
_SCHEME = re.compile(r"\b((?:[Bb]earer|Basic|[Tt]oken) +)(?=[\w.~+/-]{0,200}?(?:\d|=|[a-z][A-Z]{2}))[\w.~+/=-]{16,}")
_LOGIN = re.compile(
    r"""(\bcurl\b[^\n]{0,200}? (?:-u|--user) ["']?[^\s:]{1,100}:|\b(?:mysql\w{0,8}|sshpass)\b[^\n]{0,200}? -p ?)\S+"""
)
_NAMED = re.compile(
    r"""(?P<name>pass(?:word|wd|phrase)|[_-]pass|secret|token|credentials?
          |(?:api|access|secret|private|account)[ _-]?key)
        (?P<sign>\\?["'`]?[ \t]{0,4}(?::=|=>|[:=])[ \t]{0,4}
          |(?:[ ]is:?)?[ ](?![\w-]{0,30}(?:password|secret|token|key)["']?[ :=]))
        (?:(?P<quote>["'`])(?P<quoted>[^\n"'`]{4,500})(?=["'`])|(?P<bare>[^\s"'`,;&<>=][^\s"'`,;&<>]{3,}))""",
    re.VERBOSE | re.IGNORECASE,
)
_NAME_HINT = re.compile("pass|secret|token|credential|key")
_STANDS_FOR_A_VALUE = re.compile(r"[$<{%*\[(/~]|[A-Z_]+$|[\w.]+[(\[]|[A-Za-z_]+(?:\.[A-Za-z_]+)+\W*$")
# Most text has none of a pattern's words, and looking for those first is several times faster.
_AFTER_PREFIX = (
    (_URL_PASSWORD, ("://",)),
    (_WEBHOOK, ("hooks",)),
    (_SCHEME, ("bearer ", "basic ", "token ")),
    (_LOGIN, ("curl", "mysql", "sshpass")),
)
_KEYWORDS = ("string", "none", "null", "true", "false", "required")
_SHORTEST_KEY = 12


def _mask_named(found: re.Match[str]) -> str:
    name, value = found["name"], found["quoted"] or found["bare"]
    is_password, is_assigned = "pass" in name.lower(), found["sign"].strip() not in ("", "is")
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if _STANDS_FOR_A_VALUE.match(value):
        return found[0]
    if is_assigned:
        is_literal = bool(found["quote"]) or found["sign"] == "="
        is_secret = is_mixed or (is_literal and len(value) > 7) or (is_password and value.lower() not in _KEYWORDS)
    else:
        is_said = is_password and found["sign"] != " " and (bool(found["quote"]) or not value.rstrip(".!").isalpha())
        is_secret = is_said or (is_mixed and (is_password or len(value) >= _SHORTEST_KEY))
    return f"{name}{found['sign']}{found['quote'] or ''}{MASK}" if is_secret else found[0]


def mask_secrets(text: str) -> str:
    """Replaces private keys, providers' tokens, passwords in addresses, and values named as secrets."""
    text = _TOKEN.sub(MASK, _PRIVATE_KEY.sub(MASK, text))
    lower = text.lower()
    for pattern, hints in _AFTER_PREFIX:
        if any(hint in lower for hint in hints):
            text = pattern.sub(rf"\1{MASK}", text)
    if not _NAME_HINT.search(lower):
        return text
    lines = text.split("\n")
    return "\n".join([_NAMED.sub(_mask_named, line) if _NAME_HINT.search(line.lower()) else line for line in lines])
