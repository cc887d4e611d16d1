"""The one ranking of texts for a query: BM25 over search terms.

The terms can be counted in two ways. A `TermIndex` splits every text into terms once, which suits many questions
about one text. A `Query` looks for its few terms in the texts as they stand, which suits one search of megabytes.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Tally:
    """What a query found in some texts."""

    mentions: Sequence[Mentions]
    """For each term of the query."""
    lengths: Sequence[int]

    def weights(self) -> list[float]:
        return [rarity(len(mentions), len(self.lengths)) for mentions in self.mentions]

    def scores(self, weights: Sequence[float] = ()) -> list[float]:
        """`weights` may come from a larger body of texts, which shows better what is rare."""
        return bm25(zip(weights or self.weights(), self.mentions, strict=True), self.lengths)


class Query:
    """Words to search for, in texts that have been made `searchable`."""

    def __init__(self, words: str) -> None:
        found = [spellings(term) for term in list(dict.fromkeys(terms(words)))[:_MOST_QUERY_TERMS]]
        # The whole phrase counts as one more term, which also serves a query of nothing but function words.
        if phrase := searchable(words).strip():
            found.append((phrase,))
        self._terms: list[tuple[bytes, ...]] = list(dict.fromkeys(found))
        """Each term as the ways in which it may be spelled."""

    def tally(self, texts: Iterable[bytes]) -> Tally:
        """Reads each text once, and keeps none."""
        mentions: list[dict[int, int]] = [{} for _ in self._terms]
        forms = [(form, found) for term, found in zip(self._terms, mentions, strict=True) for form in term]
        lengths = []
        for at, text in enumerate(texts):
            lengths.append(len(text))
            for form, found in forms:
                if count := text.count(form):
                    found[at] = found.get(at, 0) + count
        return Tally(mentions, lengths)


def rank(query: str, texts: Iterable[str]) -> list[float]:
    """Each text's score, which is 0 if it shares no term with the query."""
    return Query(query).tally(map(searchable, texts)).scores()


def best(scores: Sequence[float], count: int) -> list[int]:
    """The positions of the highest scores above 0. Of equal ones, the later goes first."""
    ranked = heapq.nlargest(count, reversed(range(len(scores))), key=scores.__getitem__)
    return [at for at in ranked if scores[at] > 0]
