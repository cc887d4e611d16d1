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
      | \d{8,10}:AA[\w-]{30,}
      | ya29\.[\w-]{20,}
      | SG\.[\w-]{16,100}\.[\w-]{16,}
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:.*?-----END [A-Z ]{0,50}-----|.*)", re.DOTALL
)
_URL_PASSWORD = re.compile(
    r"""(://[^\s/:@]{0,200}:(?!\d+/)|://(?=\w{20,200}@))(?:[^\s/]{1,200}|[^\s@"'<>]{1,60})(?=@)"""
)
_WEBHOOK = re.compile(r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{16,}")
_SCHEME = re.compile(r"\b((?:[Bb]earer|Basic|[Tt]oken) +)(?=[\w.~+/-]{0,200}?(?:\d|=|[a-z][A-Z]{2}))[\w.~+/=-]{16,}")
_LOGIN = re.compile(
    r"""(\bcurl\b[^\n]{0,200}?[ ](?:-u|--user)[ ]["']?[^\s:]{1,100}:
        |\b(?:mysql\w{0,8}|sshpass|docker[ ]login|az[ ]login)\b[^\n]{0,200}?[ ]-p[ ]?
        |\bredis-cli\b[^\n]{0,200}?[ ]-a[ ])\S+""",
    re.VERBOSE,
)
_COOKIE = re.compile(r"""(\bcookie: )[\w.-]{1,80}=[^\n"']+""", re.IGNORECASE)
_ELEMENT = re.compile(r"(<(?:password|secret|token|api_?key)>)[^\s<$]{4,200}(?=</)", re.IGNORECASE)
# These names are mostly innocent, so the value must look random as well.
_RANDOM_VALUE = re.compile(
    r"""((?:key(?:_[a-z]{1,12})?|sig|signature|auth)["']?[ ]{0,40}[:=][ ]{0,4}["'`]?)
        (?=[a-z+/]{0,40}\d[a-z+/]{0,40}\d)(?=\d{0,40}[a-z])(?:[a-z\d+/]{20}|[a-f\d]{8}-[a-f\d]{4}-)[\w+/%=-]*""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_PASSWORD_WORDS = (
    "пароль",
    "密码",
    "密碼",
    "パスワード",
    "비밀번호",
    "contraseña",
    "senha",
    "passwort",
    "mot de passe",
)
_PASSWORD = re.compile("|".join(["pass(?:word|wd|phrase)", "pwd", *map(re.escape, _PASSWORD_WORDS)]), re.IGNORECASE)
# "The password for the staging database is …": the first word with both letters and digits that follows.
_TOLD = re.compile(
    rf"""((?:{_PASSWORD.pattern})
          (?:[ ](?:for|of|to|on|от|для|к|de|del|do|da|du|für)[ ][^\n,;]{{1,60}}?(?:[ ](?:is|es|é|ist|est|[-—])|:)[ ]
            |[ ]?[是为為は는][:：]?[ ]?|:[ ]?\n[ ]{{1,20}})["'`]?)
        (?=[!-~]{{0,60}}\d)(?=[!-~]{{0,60}}[a-z])(?![\w-]{{1,60}}:\s)[!#-&(-_a-~]{{6,}}""",
    re.VERBOSE | re.IGNORECASE,
)
_NAMED = re.compile(
    rf"""(?P<name>{_PASSWORD.pattern}|[_-]pass|secret|token|credentials?|токен|密钥
          |(?:api|access|secret|private|account)[ _-]?key)
        (?P<sign>(?:\\?["'`]\]?|\*\*|:[ ]str)?[ \t]{{0,40}}(?::=|=>|[:=：])(?:\*\*(?=[ ]))?[ \t]{{0,4}}
          |(?:[ ]is:?)?[ ](?![\w-]{{0,30}}(?:password|secret|token|key)["']?[ :=]))
        (?:(?P<quote>["'`])(?P<quoted>(?:[^\n"'`]|(?<=\w)'(?=\w)){{4,500}})(?=["'`])
          |(?P<bare>[^\s"'`,;&<>=](?:[^\s"'`,;&<>，。]|&(?=\w++(?!=))){{3,}}))""",
    re.VERBOSE | re.IGNORECASE,
)
_PASSWORD_HINTS = ("pass", "pwd", *_PASSWORD_WORDS)
_NAME_HINT = re.compile("|".join([*_PASSWORD_HINTS, "secret|token|credential|key|токен|密钥"]))
_STANDS_FOR_A_VALUE = re.compile(
    r"[<{%*\[(~]|\$(?:[{(]|[\w:]++[^\w!@#]*(?:$|[/.]))|/(?![A-Za-z0-9/+]{39}$)"
    r"|[A-Z]*_[A-Z_]*$|[\w.]+[(\[]|[A-Za-z_]+(?:\.[A-Za-z_]+)+\W*$"
)
# Most text has none of a pattern's words, and looking for those first is several times faster.
_AFTER_PREFIX = (
    (_URL_PASSWORD, ("://",)),
    (_WEBHOOK, ("hooks",)),
    (_SCHEME, ("bearer ", "basic ", "token ")),
    (_LOGIN, ("curl", "mysql", "sshpass", " login", "redis-cli")),
    (_COOKIE, ("cookie: ",)),
    (_ELEMENT, ("</pass", "</secret", "</token", "</api")),
    (_RANDOM_VALUE, ("key", "sig=", "signature=", 'auth"', "auth=")),
    (_TOLD, ("password", "passphrase", *_PASSWORD_WORDS)),
)
_KEYWORDS = ("string", "none", "null", "true", "false", "required")
_SHORTEST_KEY = 12


def _mask_named(found: re.Match[str]) -> str:
    name, value = found["name"], found["quoted"] or found["bare"]
    is_password = bool(_PASSWORD.match(name)) or "pass" in name.lower()
    is_assigned = found["sign"].strip() not in ("", "is")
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
