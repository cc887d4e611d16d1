"""The English wording by which rules, choices and corrections are recognised. Match a cue against `plain` text."""

import re
import unicodedata

from capsule.logs import is_log_line
from cortex.text.sentences import split_sentences

_CODE = re.compile(
    r"^[ \t]*```.*?(?:^[ \t]*```|\Z)|<function=.*?(?:</function>|\Z)|^\|[-|: ]+$", re.DOTALL | re.MULTILINE
)
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)]|THOUGHT:)\s+")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


def _cue(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['’]"), re.IGNORECASE)


_CLAUSE = r"(?:^|[,;:] |\b(?:please|but|and|also|just|so) )"
_NOT_AN_ORDER = (
    r"(?:mind|been|saw|heard|had|was|thought|knew|an?|good|great|here|there|\w{2,}[^e]ed|\w{3,}ing|\w+[^\Wsu]s)\b"
)
_GUESSED = r"(?:have|feel|love|say|admit|still|be (?:an?|so|such|quite|really|very|some\w*|why|\w+ing))\b"
STANDING = _cue(
    rf"{_CLAUSE}(?:never|always) (?!{_NOT_AN_ORDER})"
    rf"|(?<!there )(?<!that )(?<!^)\bmust(?:n't| (?!{_GUESSED}))(?!.{{0,200}}!$)"
    r"|\b(?:from now on|going forward|under no circumstances|at all times|should (?:never|always)|must not)\b"
    r"|^(?:constraint|invariant|requirement|stop condition|rule):"
)
RULE = _cue(
    rf"{_CLAUSE}(?:do not|don'?t|avoid|only use|use only|keep|no need to|remember)\b|\b(?:make sure|be sure to"
    r"|should not|shouldn'?t(?! (?:it|we|i|you|this|that|there|they)\b)"
    r"|(?:i|we) (?:do not|don'?t) (?:want|need)|(?:has|have|needs?) to (?:be|stay|remain)"
    r"|without (?:chang|break|touch|add)ing|no more than|at most|not allowed|(?:budget|deadline|limit) (?:is|of))\b"
)
PREFERENCE = _cue(
    r"\b(?:i(?:'d| would)? (?:prefer|rather)|ask (?:me )?(?:first|before)|check with me|be (?:brief|concise)|call me"
    r"|(?:answers?|repl(?:y|ies)) (?:short|brief|in [a-z]+ish)|step by step|no emojis?)\b"
)
CORRECTION = _cue(
    r"^(?:(?:oh |ah |hmm,? )?no+[,.!]|(?:nope|wait|actually|wrong|correction|scratch that|supersedes)\b)"
    r"|\b(?:that's (?:wrong|incorrect|not(?! an? (?:issue|problem)))|i meant|i said|not what i"
    r"|changed my mind|change of plan|on second thought"
    r"|revert|undo)\b|\b(?:use|let's|please|can (?:you|we)|should|want|make it|try)\b.{0,120}\binstead\b"
    r"|^sorry,.{1,200}, not |\d[^,]{0,30}, not [$€£]?\d"
)
_CHOICE = (
    r"\b(?:decided (?:to|on|against)|(?:go|going|went) with|settled? on|(?:i|we) (?:chose|opted|switched|picked)"
    r"|(?:we'll|we will) (?:use|keep|switch|stick|move|drop)|(?<!has to )(?<!have to )switch(?:ing)? (?:to|from))\b"
    r"|^\W{0,4}(?:decision|decided|agreed)\W{0,3}:|\bwe(?:'ve| have)? (?:decided|agreed|chosen)\b"
)
USER_CHOICE = _cue(
    rf"{_CHOICE}|{_CLAUSE}use\b|\b(?:i|we) want to (?:use|keep)\b"
    r"|\blet'?s (?:use|keep|switch|stick|move|migrate|drop|take|pick|choose|book)\b"
)
OWN_CHOICE = _cue(
    rf"{_CHOICE}|\b(?:the (?:\w+ )?(?:fix|solution|approach|plan) (?:is|will be) to|i recommend)\b"
    r"|\b(?:i'll|i will|let me|now) (?:use|uses|keep|store|stores)\b.{0,200}\b(?:instead|rather than|because)\b"
)
_QUALIFIERS = r"(?:(?!(?:for|in|of|to|with|as|on|per|and) )\S+ ){0,4}"
# Where to work and with which of the client's aids is an order for the moment, and settles nothing about the work.
WORKING_ORDER = _cue(
    rf"\bswitch(?:ing)? to (?:(?:main|master)(?= and\b|[,.:]|$)|{_QUALIFIERS}(?:branch|worktree|directory|folder)\b)"
    rf"|\buse {_QUALIFIERS}(?:skill|sub-?agent|worktree)s?\b|\buse /[\w:-]+(?![/\w.:-])"
)
DEAD_END = _cue(
    r"\b(?:(?:did|does|wo|would)(?: not|n't) (?:work|help)|(?:will not|can't|cannot) work|dead end|ruled? out(?! of)"
    r"|(?:i|we) (?:reverted|abandoned|tried)|(?:let me|i'll) revert|not (?:viable|feasible))\b|^failed approach:"
)
FINDING = _cue(
    r"\b(?:root cause(?: is| was|\W{0,2}:)|the (?:real |actual |main |core )?(?:issue|problem|bug|cause|reason) "
    r"(?:is|was)|turns out|is caused by|(?:fails?|failed|failing|happens) because)\b"
)
PROPOSAL = _cue(r"\b(?:can|could) (?:you|we)\b.{0,200}\b(?:instead|revert|undo|make sure)\b")
# A harness's rules for talking to it would mislead a model in another tool.
PROTOCOL = _cue(r"\b(?:responses?|blocks?|commands?|thought|interactive|indentation)\b")
ASSENT = _cue(r"(?:y(?:es|eah|ep|up)?|ok(?:ay)?|sure|no(?:pe)?|do it|go ahead|sounds good|option \w|\d)\b")
REPLACED = _cue(
    r"\b(?:instead of|rather than|(?:switch|mov|migrat|chang)\w{0,3} (?:away )?from|no longer(?: use| need)?|scrap"
    r"|forget(?: about)?|drop|(?:don'?t|do not|never|stop) us(?:e|ing)|supersedes:|replace|(?<=, )not) "
    r"([^,;]{1,80}?)(?= (?:to|with|because|since|for|and|as|in|so)\b|[,;]|[.!]?$)"
)
REASON = _cue(r"\b(?:because|since|so that) ")
PICKS = _cue(
    r"(?:^|\b(?:option|do|try|with|take|build|implement|fix) )"
    r"((?:#?(?:[1-9]|(?-i:[A-D]))\.?(?:, ?| and | ?[+&] ?)?)+)(?<![ ,])(?=[,!)]| \(| for now| because| first| please|$)"
)
ADDS = _cue(r"(?:also|and|but|or|plus)\b")
QUEUES = _cue(r"\b(?:after (?:this|that)|afterwards|later on)(?:[.,!]|$)")
ASKS = _cue(
    r"(?:(?:so|also|but|and|then|ok|okay)\W+)*"
    r"(?:what|why|how|where|when|which|who|is|are|was|were|did|does|do (?:i|we|you)|should|shouldn't)\b"
)
ASKS_FOR_WORK = _cue(r"\b(?:(?:can|could|would|will) (?:you|we)|please)\b")
OPEN_WORK = _cue(
    r"^\W{0,4}(?:to-? ?dos?|still to do|left to do|next steps?|remaining(?: work| tasks| steps)?|open items?"
    r"|action items?|follow-ups?)\W{0,3}(?::|$)|\b(?:(?:i|we|you) still (?:need|have) to|remind me to)\b"
)
# It holds back all changes, so it is over once they have been asked for. "Don't touch the schema yet" may not be.
NOT_YET = _cue(
    r"\b(?:do not|don'?t) (?:(?:change|edit|write|touch|make|implement|fix) ?)"
    r"(?:(?:the|any) )?(?:code|files|changes|anything|it)?(?: ?just)? ?yet\b"
)
_TEMPLATE = re.compile(r"(?:.*\n){0,4}?\s*You are (?:an? |the |\w+ing )")
_TEMPLATE_CHARS = 400
_WRAPPED_LINE = re.compile(r"(?<=[^\n]{60}[^\s.:!?])[ \t]*\n[ \t]*(?=[a-z`(])")
_TERM = re.compile(r"\d+(?:,\d{3})+|\w+(?:[.-]\w+)*")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an the it its this that these those to of for in on at as is are be we i you s ll t let will use using go "
        "going with and or but so no not actually instead please wait just should decided decision switch our my "
        "me want do don dont make change mean meant yes yeah ok okay like would shall can too wrong sorry",
    )
)


def plain(text: str) -> str:
    """On one line, with ordinary spaces and letters in place of those that editors and keyboards put in."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).split())


def prose(text: str) -> str:
    return _CODE.sub("\n", text).strip()


def without_bullet(line: str) -> str:
    return _BULLET.sub("", line.strip())


def sentences(text: str) -> list[str]:
    """Verbatim but for wrapped lines, and without code, tables, headings, quoted lines and lines of a log."""
    lines = [line for line in prose(text).split("\n") if not line.lstrip().startswith(("|", ">", "#"))]
    written = _WRAPPED_LINE.sub(" ", "\n".join(line for line in lines if not is_log_line(line)))
    return [without_bullet(sentence) for sentence in split_sentences(written)]


def is_template(request: str) -> bool:
    """A stored prompt that casts the model in a role, as a client's review command does."""
    return len(request) > _TEMPLATE_CHARS and bool(_TEMPLATE.match(request, 0, _TEMPLATE_CHARS))


def is_question(sentence: str) -> bool:
    return sentence.rstrip("*_").endswith(("?", "？"))


def closing_questions(text: str) -> list[str]:
    return [sentence for sentence in sentences(text)[-4:] if is_question(sentence)]


def is_standing(rule: str) -> bool:
    return bool(STANDING.search(plain(rule)))


def split_reason(text: str) -> tuple[str, str]:
    """The claim and its reason, both plain."""
    text = plain(text)
    found = REASON.search(text, 1)
    if not found:
        return text, ""
    return text[: found.start()].rstrip(" ,"), text[found.end() :]


def terms(text: str) -> set[str]:
    """The words and figures that say what a sentence is about."""
    return set(_TERM.findall(plain(text).lower())) - _COMMON
