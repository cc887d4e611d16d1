"""How much each chunk is worth to a question, per token, as a sum of named parts."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from cortex.selection.chunks import Chunk
from cortex.selection.terms import rarity, strength, terms

# Log-odds that a chunk is needed, for a signal of 1. Fitted by logistic regression and rounded.
WEIGHTS = {
    "match": 4.0,
    "answers": 2.0,
    "precedes": 1.0,
    "passage": 2.0,
    "related": 1.0,
    "heading": 2.0,
    "speaker": 2.0,
    "novelty": 1.0,
    "tells": 1.0,
    "dated": 0.5,
    "recency": 0.1,
    "size": -0.3,
}

_PREFIX_CHARS = 5
_PREFIX_WEIGHT = 0.5
_PASSAGE_DECAY = 0.8
_PASSAGE_TERMS = 12
_FEEDBACK_CHUNKS = 6
_FEEDBACK_TERMS = 20
_SPEAKER_TURNS = 3

Signal = list[float]


def _scaled(values: Signal) -> Signal:
    top = max(values, default=0)
    return [value / top for value in values] if top > 0 else values


class Index:
    """Chunks in their order, with where each term occurs."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks = chunks
        holders: defaultdict[str, list[int]] = defaultdict(list)
        for at, chunk in enumerate(chunks):
            for term in chunk.terms:
                holders[term].append(at)
        self.holders = dict(holders)
        self.rarity = {term: rarity(len(places), len(chunks)) for term, places in holders.items()}
        self._mean_length = sum([chunk.length for chunk in chunks]) / len(chunks) if holders else 1
        turns = Counter([chunk.speaker for chunk in chunks])
        self._speakers = {term for name, count in turns.items() if count >= _SPEAKER_TURNS for term in name}

    def match(self, query: Mapping[str, float]) -> Signal:
        """BM25, with the best chunk at 1."""
        scores = [0.0] * len(self.chunks)
        for term, weight in query.items():
            for at in self.holders[term]:
                chunk = self.chunks[at]
                scores[at] += weight * strength(chunk.terms[term], chunk.length / self._mean_length)
        return _scaled(scores)

    def query(self, words: Iterable[str]) -> dict[str, float]:
        """The known terms with their weights. Terms that begin alike stand in for forms that stemming missed."""
        asked = dict.fromkeys(words)
        prefixes = {term[:_PREFIX_CHARS] for term in asked if len(term) >= _PREFIX_CHARS and term.isalpha()}
        return {
            term: weight * (1 if term in asked else _PREFIX_WEIGHT)
            for term, weight in self.rarity.items()
            if term in asked or term[:_PREFIX_CHARS] in prefixes
        }

    def signals(self, question: str) -> dict[str, Signal]:
        chunks, asked = self.chunks, terms(question)
        # A speaker's name says whose words are wanted, and nothing about the subject.
        query = self.query([term for term in asked if term not in self._speakers] or asked)
        named = self._speakers.intersection(asked)
        match = self.match(query)
        return {
            "match": match,
            "answers": [0.0, *[score * (1 if c.asks else 0.5) for score, c in zip(match, chunks, strict=True)]][:-1],
            "precedes": [*match, 0.0][1:],
            "passage": self._passage(query),
            "related": self._related(query, match),
            "heading": self._heading(query),
            "speaker": [float(not named.isdisjoint(chunk.speaker)) for chunk in chunks],
            "novelty": self._novelty(),
            "tells": [chunk.tells for chunk in chunks],
            "dated": [float(chunk.dated) for chunk in chunks],
            "recency": [at / len(chunks) for at in range(len(chunks))],
            "size": [math.log(chunk.tokens + 5) for chunk in chunks],
        }

    def _passage(self, query: Mapping[str, float]) -> Signal:
        """How much of the question is covered nearby. Talk stays on a subject long after it last named it."""
        total = [0.0] * len(self.chunks)
        for term in heapq.nlargest(_PASSAGE_TERMS, query, key=query.__getitem__):
            near = [0.0] * len(total)
            for at in self.holders[term]:
                near[at] = query[term]
            after = accumulate(near, lambda before, here: here or before * _PASSAGE_DECAY)
            ahead = list(accumulate(reversed(near), lambda before, here: here or before * _PASSAGE_DECAY))
            total = [sum_ + (a if a > b else b) for sum_, a, b in zip(total, after, reversed(ahead), strict=True)]
        return _scaled(total)

    def _related(self, query: Mapping[str, float], match: Signal) -> Signal:
        """Relevance feedback: the best matches supply the words that the question did not use."""
        shared: defaultdict[str, float] = defaultdict(float)
        for at in heapq.nlargest(_FEEDBACK_CHUNKS, range(len(match)), key=match.__getitem__):
            for term in self.chunks[at].terms:
                if term not in query and len(self.holders[term]) > 1:
                    shared[term] += match[at] * self.rarity[term]
        return self.match(
            {term: shared[term] for term in heapq.nlargest(_FEEDBACK_TERMS, shared, key=shared.__getitem__)}
        )

    def _heading(self, query: Mapping[str, float]) -> Signal:
        """How well the title or date that a chunk stands under matches."""
        headings = [set(chunk.heading) for chunk in self.chunks if chunk.heading is not None]
        counts = Counter([term for heading in headings for term in heading if term in query])
        scores, current = [], 0.0
        for chunk in self.chunks:
            if chunk.heading is not None:
                current = sum([rarity(counts[t], len(headings)) for t in dict.fromkeys(chunk.heading) if t in counts])
            scores.append(current)
        return _scaled(scores)

    def _novelty(self) -> Signal:
        """Facts bring new words; pleasantries and boilerplate repeat old ones."""
        fresh = [0.0] * len(self.chunks)
        for places in self.holders.values():
            fresh[places[0]] += 1
        return [count / (chunk.length + 5) for count, chunk in zip(fresh, self.chunks, strict=True)]


def total(signals: Mapping[str, Signal]) -> Signal:
    scores = [0.0] * len(signals["match"])
    for name, signal in signals.items():
        weight = WEIGHTS[name]
        scores = [score + weight * value for score, value in zip(scores, signal, strict=True)]
    return scores
