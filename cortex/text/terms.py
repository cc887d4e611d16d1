"""Search terms for text in any language."""

import re
import string
import unicodedata
from itertools import chain, pairwise

import regex
import Stemmer

from archive.pointer import decode, encode

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"(?V1)([[{_UNSPACED}]&&\w]+)|([\w--[{_UNSPACED}]]+)")
_IDEOGRAPH = regex.compile(r"\p{Han}")
_ACCENT = re.compile("[\u0300-\u036f]")
_IDENTIFIER_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PUNCTUATION = string.punctuation.replace("_", "")
_LONGEST_WORD = 80
_KNOWN_RUNS = 1 << 17
_STEMMER_BY_SCRIPT = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "ARMENIAN": "armenian",
    "TAMIL": "tamil",
}

# Other languages' function words are left to BM25, which discounts whatever is frequent.
_FUNCTION_WORDS = """
a about after all also am an and any are as at be because been before being both but by can could d did do does doing
for from had has have having he her here hers him his how i if in into is it its just ll m me might my of on or our re
s she should so some such t than that the their them then there these they this those to too us ve very was we were
what when where which while who whom whose why will with would you your
"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())

# A question uses the plain verb ("did she buy") where the text has the past ("bought"), and no stemmer joins these.
_IRREGULAR_FORMS = """
became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build came:come
caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw drew:draw driven:drive drove:drive
ate:eat eaten:eat fell:fall felt:feel flew:fly flown:fly forgot:forget fought:fight found:find froze:freeze
frozen:freeze gave:give given:give gone:go got:get gotten:get grew:grow grown:grow heard:hear held:hold hid:hide
hidden:hide kept:keep knew:know known:know led:lead lost:lose made:make meant:mean men:man met:meet paid:pay
people:person ran:run rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send shot:shoot shown:show
slept:sleep sold:sell spent:spend spoke:speak spoken:speak stole:steal stolen:steal stood:stand swam:swim taken:take
taught:teach thought:think threw:throw thrown:throw told:tell took:take went:go women:woman won:win wore:wear
written:write wrote:write
"""
_PLAIN_FORM = dict(pair.split(":") for pair in _IRREGULAR_FORMS.split())

_ASCII = bytes(range(128))
_SEPARATORS = (string.punctuation + string.whitespace).encode()
_TO_SEARCHABLE = bytes.maketrans(
    string.ascii_uppercase.encode() + _SEPARATORS, string.ascii_lowercase.encode() + b" " * len(_SEPARATORS)
)
_SHORT_TERM_BYTES = 3


def _stem(word: str) -> str:
    if language := _STEMMER_BY_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0]):
        # A stemmer holds state, so threads cannot share one.
        word = Stemmer.Stemmer(language, 0).stemWord(_PLAIN_FORM.get(word, word))
    return word if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", word))


def _split(run: str) -> tuple[str, ...]:
    found: list[str] = []
    for unspaced, word in _WORD.findall(unicodedata.normalize("NFKC", run)):
        if unspaced:
            # Overlapping pairs need no dictionary. One ideograph can be a word too.
            found += [first + second for first, second in pairwise(unspaced)]
            found += [unspaced] if len(unspaced) == 1 else _IDEOGRAPH.findall(unspaced)
        elif len(word) <= _LONGEST_WORD:
            pieces = _IDENTIFIER_PIECE.findall(word) if word.isascii() else []
            words = map(str.casefold, [word, *pieces] if len(pieces) > 1 else [word])
            found += [_stem(each) for each in words if each not in _STOP_WORDS]
    return tuple(found)


class _TermCache(dict[str, tuple[str, ...]]):
    """The terms of each run between spaces. Nearly every word is a hit, and a dict's hit is the cheapest there is."""

    def __missing__(self, run: str) -> tuple[str, ...]:
        bare = run.strip(_PUNCTUATION)
        if not (bare.isascii() and bare.isalpha() and (bare.islower() or bare.istitle())):
            found = _split(run)
        elif (word := bare.lower()) != run:
            found = self[word]
        else:
            found = () if word in _STOP_WORDS or len(word) > _LONGEST_WORD else (_stem(word),)
        if len(self) >= _KNOWN_RUNS:
            self.clear()
        if len(run) <= _LONGEST_WORD:
            self[run] = found
        return found


_cache = _TermCache()


def terms(text: str) -> list[str]:
    """Stems without case or accents; identifiers whole and in pieces; character pairs for scripts without spaces."""
    return list(chain.from_iterable(map(_cache.__getitem__, text.split())))


def _without_case_or_accents(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))


def searchable(text: str) -> bytes:
    """The text without case or accents, and with a space before each word, for finding `spellings` in it."""
    data = encode(text)
    # In most tool output all that lies beyond ASCII is arrows and dashes, which need no slow pass over the whole.
    beyond_ascii = "" if text.isascii() else decode(data.translate(None, _ASCII))
    if _without_case_or_accents(beyond_ascii) != beyond_ascii:
        data = encode(_without_case_or_accents(text))
    return b" " + data.translate(_TO_SEARCHABLE)


def spellings(term: str) -> tuple[bytes, ...]:
    """How the words that have this term begin in `searchable` text."""
    irregular = [form for form, plain in _PLAIN_FORM.items() if term in (plain, plain.removesuffix("e"))]
    # The stem of "retry" is "retri", and that of "making" is "make".
    if len(term) > _SHORT_TERM_BYTES + 1 and term.endswith(("i", "e")):
        term = term[:-1]
    elif len(term) > 2 and term.endswith("i"):
        irregular.append(term[:-1] + "y")
    word = searchable(term).strip()
    # A longer term may be a piece of an identifier. A short one would be found inside all kinds of words.
    regular = b" " + word if len(word) <= _SHORT_TERM_BYTES and term.isascii() else word
    forms = [searchable(form) + b" " for form in irregular]
    return (regular, *forms) if word else ()
