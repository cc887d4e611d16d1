"""How much each chunk is worth to a question, per token, as a sum of named parts."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from cortex.selection.chunks import Chunk
from cortex.selection.terms import rarity, strength, terms

# What a signal of 1 adds to the log-odds that a chunk is needed. They follow a logistic regression on chats with
# labelled evidence; the last four are set by judgement.
WEIGHTS = {
    "match": 2.5,
    "follows": 1.8,
    "passage": 4.5,
    "heading": 1.0,
    "speaker": 2.4,
    "novelty": 2.2,
    "names": 1.0,
    "tells": 0.8,
    "dated": 0.7,
    "thread": 0.5,
    "rule": 1.0,
    "recency": 0.2,
    "size": -0.7,
}

_PREFIX_CHARS = 5
_PREFIX_WEIGHT = 0.5
_PASSAGE_DECAY = 0.85
_KEY_TERMS = 12
_SPEAKER_TURNS = 3
_SPEAKER_SHARE = 0.05
"""A rarer label, such as `Note:`, is an ordinary word."""

Signal = list[float]


def _scaled(values: Signal) -> Signal:
    top = max(values, default=0)
    return [value / top for value in values] if top > 0 else values


def _rarest(query: Mapping[str, float]) -> list[str]:
    return heapq.nlargest(_KEY_TERMS, query, key=query.__getitem__)


def _added(scores: Signal, signals: Mapping[str, Signal]) -> Signal:
    for name, signal in signals.items():
        if any(signal):
            weight = WEIGHTS[name]
            scores = [score + weight * value for score, value in zip(scores, signal, strict=True)]
    return scores


class Index:
    """Chunks in their order, with where each term occurs."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks = chunks
        mentions: defaultdict[str, list[int]] = defaultdict(list)
        for at, chunk in enumerate(chunks):
            for term in chunk.terms:
                mentions[term].append(at)
        self._mentions = mentions
        self._holders: dict[str, Counter[int]] = {}
        self._lengths = [len(chunk.terms) for chunk in chunks]
        self._mean_length = sum(self._lengths) / len(chunks) if mentions else 1
        turns = Counter([chunk.speaker for chunk in chunks])
        regular = max(_SPEAKER_TURNS, _SPEAKER_SHARE * len(chunks))
        self._speakers = {term for name, count in turns.items() if count >= regular for term in name}
        self._decay = [_PASSAGE_DECAY**distance for distance in range(len(chunks) + 1)]
        self._priors: dict[str, Signal] = {
            "novelty": self._novelty(),
            "names": [min(len(chunk.names - self._speakers) / 2, 1) if chunk.names else 0 for chunk in chunks],
            "tells": [chunk.tells for chunk in chunks],
            "dated": [chunk.dated for chunk in chunks],
            "rule": [chunk.is_rule for chunk in chunks],
            "recency": [at / len(chunks) for at in range(len(chunks))],
            "size": [math.log(chunk.tokens + 5) for chunk in chunks],
        }
        self._prior_scores = _added([0.0] * len(chunks), self._priors)

    def holders(self, term: str) -> Counter[int]:
        """The chunks that hold a known term, in order, with how often each does."""
        if term not in self._holders:
            self._holders[term] = Counter(self._mentions[term])
        return self._holders[term]

    def _rarity(self, term: str) -> float:
        return rarity(len(self.holders(term)), len(self.chunks))

    def match(self, query: Mapping[str, float]) -> Signal:
        """BM25, with the best chunk at 1."""
        scores = [0.0] * len(self.chunks)
        for term, weight in query.items():
            for at, count in self.holders(term).items():
                scores[at] += weight * strength(count, self._lengths[at] / self._mean_length)
        return _scaled(scores)

    def query(self, words: Iterable[str]) -> dict[str, float]:
        """The known terms with their weights. Terms that begin alike stand in for forms that stemming missed."""
        asked = dict.fromkeys(words)
        prefixes = {term[:_PREFIX_CHARS] for term in asked if len(term) >= _PREFIX_CHARS and term.isalpha()}
        return {
            term: self._rarity(term) * (1 if term in asked else _PREFIX_WEIGHT)
            for term in self._mentions
            if term in asked or term[:_PREFIX_CHARS] in prefixes
        }

    def score(self, question: str, newest: Sequence[int]) -> tuple[Signal, dict[str, Signal]]:
        """Each chunk's score, and the signals that it is the weighted sum of."""
        chunks, asked = self.chunks, terms(question)
        # A speaker's name says whose words are wanted, and nothing about the subject.
        query = self.query([term for term in asked if term not in self._speakers] or asked)
        named = self._speakers.intersection(asked)
        match = self.match(query)
        # An answer seldom repeats the words of the question before it.
        leads = [score if chunk.asks else score / 2 for score, chunk in zip(match, chunks, strict=True)]
        follows = [one + two * 0.45 for one, two in zip([0.0, *leads], [0.0, 0.0, *match], strict=False)]
        # "And why?" takes its subject from the turns before.
        thread = {term: self._rarity(term) for at in newest for term in chunks[at].terms}
        signals = {
            "match": match,
            "follows": follows[: len(chunks)],
            "passage": self._passage(query),
            "heading": self._heading(query),
            "speaker": [float(not named.isdisjoint(chunk.speaker)) for chunk in chunks],
            "thread": self.match({term: thread[term] for term in _rarest(thread)}),
        }
        return _added(self._prior_scores, signals), signals | self._priors

    def _passage(self, query: Mapping[str, float]) -> Signal:
        """How much of the question is covered nearby. Talk stays on a subject long after it last named it."""
        total, decay = [0.0] * len(self.chunks), self._decay
        for term in _rarest(query):
            places, weight = list(self.holders(term)), query[term]
            nearness = decay[places[0] : 0 : -1]
            for left, right in pairwise(places):
                half = (right - left) // 2
                nearness += decay[: right - left - half] + decay[half:0:-1]
            nearness += decay[: len(total) - places[-1]]
            total = [so_far + weight * near for so_far, near in zip(total, nearness, strict=True)]
        return _scaled(total)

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
        for places in self._mentions.values():
            fresh[places[0]] += 1
        return [count / (length + 5) for count, length in zip(fresh, self._lengths, strict=True)]
