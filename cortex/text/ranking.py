"""The one ranking of texts for a query: BM25 over search terms.

The terms can be counted in two ways. A `TermIndex` splits every text into terms once, which suits many questions
about one text. A `Query` looks for its few terms in the texts as they stand, which suits one search of megabytes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cortex.text.terms import searchable, spellings, terms

_SATURATION = 1.2
_LENGTH_BIAS = 0.5
_PREFIX_CHARS = 5
_PREFIX_WEIGHT = 0.5
_MOST_QUERY_TERMS = 24

Mentions = Mapping[int, int]
"""How often a term stands in each text that holds it, by the text's position."""


def rarity(holders: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def bm25(weighted_terms: Iterable[tuple[float, Mentions]], lengths: Sequence[int]) -> list[float]:
    """Each text's score. One mention in a text of average length scores the term's weight, and none scores 0."""
    scores = [0.0] * len(lengths)
    mean_length = sum(lengths) / len(lengths) if any(lengths) else 1
    for weight, mentions in weighted_terms:
        for at, count in mentions.items():
            damping = _SATURATION * (1 - _LENGTH_BIAS + _LENGTH_BIAS * (lengths[at] / mean_length))
            scores[at] += weight * (count * (_SATURATION + 1) / (count + damping))
    return scores


class TermIndex:
    """Where each term stands among texts that have been split into terms."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        self.lengths = [len(text) for text in texts]
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for at, text in enumerate(texts):
            for term in text:
                self._places[term].append(at)
        self._mentions: dict[str, Mentions] = {}

    def mentions(self, term: str) -> Mentions:
        """Of a term that the index holds, in the order of the texts."""
        if term not in self._mentions:
            self._mentions[term] = Counter(self._places[term])
        return self._mentions[term]

    def first_mentions(self) -> Counter[int]:
        """How many terms each text is the first to use."""
        return Counter([places[0] for places in self._places.values()])

    def rarity(self, term: str) -> float:
        return rarity(len(self.mentions(term)), len(self.lengths))

    def weights(self, query_terms: Iterable[str]) -> dict[str, float]:
        """The known terms with their weights. Terms that begin alike stand in for forms that stemming missed."""
        asked = set(query_terms)
        prefixes = {term[:_PREFIX_CHARS] for term in asked if len(term) >= _PREFIX_CHARS and term.isalpha()}
        return {
            term: self.rarity(term) * (1 if term in asked else _PREFIX_WEIGHT)
            for term in self._places
            if term in asked or term[:_PREFIX_CHARS] in prefixes
        }

    def scores(self, weights: Mapping[str, float]) -> list[float]:
        return bm25([(weight, self.mentions(term)) for term, weight in weights.items()], self.lengths)


class Query:
    """Words to search for, in texts that have been made `searchable`."""

    def __init__(self, words: str) -> None:
        found = [spellings(term) for term in list(dict.fromkeys(terms(words)))[:_MOST_QUERY_TERMS]]
        # The whole phrase counts as one more term, which also serves a query of nothing but function words.
        if phrase := searchable(words).strip():
            found.append((phrase,))
        self.terms: list[tuple[bytes, ...]] = list(dict.fromkeys(found))
        """Each term as the ways in which it may be spelled."""

    def mentions(self, texts: Sequence[bytes]) -> list[Mentions]:
        """For each term."""
        found: list[Mentions] = []
        for forms in self.terms:
            mentions: Counter[int] = Counter()
            for form in forms:
                mentions.update({at: count for at, text in enumerate(texts) if (count := text.count(form))})
            found.append(mentions)
        return found

    def scores(self, texts: Sequence[bytes]) -> list[float]:
        weighted = [(rarity(len(mentions), len(texts)), mentions) for mentions in self.mentions(texts)]
        return bm25(weighted, [len(text) for text in texts])


def rank(query: str, texts: Iterable[str]) -> list[float]:
    """Each text's score, which is 0 if it shares no term with the query."""
    return Query(query).scores([searchable(text) for text in texts])
