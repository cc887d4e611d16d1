"""Search terms for text in any language, and BM25 over them."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import regex
import Stemmer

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

_SATURATION = 1.2
_LENGTH_BIAS = 0.5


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
            found += map(str.__add__, unspaced, unspaced[1:])
            found += _IDEOGRAPH.findall(unspaced) or ([] if unspaced[1:] else [unspaced])
        elif len(word) <= _LONGEST_WORD:
            pieces = _IDENTIFIER_PIECE.findall(word) if word.isascii() else []
            words = map(str.casefold, [word, *pieces] if pieces[1:] else [word])
            found += [_stem(each) for each in words if each not in _STOP_WORDS]
    return tuple(found)


class _Known(dict[str, tuple[str, ...]]):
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


_known = _Known()


def terms(text: str) -> list[str]:
    """Stems without case or accents; identifiers whole and in pieces; character pairs for scripts without spaces."""
    return list(chain.from_iterable(map(_known.__getitem__, text.split())))


def rarity(holders: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def strength(count: int, relative_length: float) -> float:
    """BM25's term frequency: 1 for one mention in a text of average length."""
    return count * (_SATURATION + 1) / (count + _SATURATION * (1 - _LENGTH_BIAS + _LENGTH_BIAS * relative_length))


def rank(query: str, texts: Sequence[str]) -> list[float]:
    """Each text's BM25 score, which is 0 if it shares no term with the query."""
    bags = [Counter(terms(text)) for text in texts]
    lengths = [bag.total() for bag in bags]
    scores = [0.0] * len(texts)
    total = sum(lengths)
    for term in dict.fromkeys(terms(query)):
        holders = [at for at, bag in enumerate(bags) if term in bag]
        weight = rarity(len(holders), len(bags))
        for at in holders:
            scores[at] += weight * strength(bags[at][term], lengths[at] * len(bags) / total)
    return scores
