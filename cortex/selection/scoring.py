"""How much each chunk is worth to a question, per token, as a sum of named parts."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from cortex.selection.chunks import Chunk
from cortex.text.ranking import TermIndex, rarity
from cortex.text.terms import terms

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

_SECOND_NEXT_SHARE = 0.45
_PASSAGE_DECAY = 0.85
_KEY_TERMS = 12
_SPEAKER_TURNS = 3
_SPEAKER_SHARE = 0.05
"""A rarer label, such as `Note:`, is an ordinary word."""

Signal = list[float]
"""A value for each chunk."""


def _scaled(values: Signal) -> Signal:
    """With the highest at 1."""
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


class Scorer:
    """Scores the same chunks for any number of questions."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks = chunks
        self.index = TermIndex([chunk.terms for chunk in chunks])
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

    def match(self, words: str) -> Signal:
        """How well each chunk matches, with the best at 1."""
        return _scaled(self.index.scores(self.index.weights(terms(words))))

    def score(self, question: str, newest: Sequence[int]) -> tuple[Signal, dict[str, Signal]]:
        """Each chunk's score, and the signals that it is the weighted sum of."""
        asked = terms(question)
        # A speaker's name says whose words are wanted, and nothing about the subject.
        query = self.index.weights([term for term in asked if term not in self._speakers] or asked)
        named = self._speakers.intersection(asked)
        match = _scaled(self.index.scores(query))
        signals = {
            "match": match,
            "follows": self._follows(match),
            "passage": self._passage(query),
            "heading": self._heading(query),
            "speaker": [float(not named.isdisjoint(chunk.speaker)) for chunk in self.chunks],
            "thread": self._thread(newest),
        }
        return _added(self._prior_scores, signals), signals | self._priors

    def _follows(self, match: Signal) -> Signal:
        """How well the two chunks before match. An answer seldom repeats the words of the question before it."""
        leads = [score if chunk.asks else score / 2 for score, chunk in zip(match, self.chunks, strict=True)]
        one_back, two_back = [0.0, *leads], [0.0, 0.0, *match]
        return [one_back[at] + two_back[at] * _SECOND_NEXT_SHARE for at in range(len(match))]

    def _thread(self, newest: Sequence[int]) -> Signal:
        """Likeness to the newest chunks, from which a question such as "And why?" takes its subject."""
        weights = {term: self.index.rarity(term) for at in newest for term in self.chunks[at].terms}
        return _scaled(self.index.scores({term: weights[term] for term in _rarest(weights)}))

    def _passage(self, query: Mapping[str, float]) -> Signal:
        """How much of the question is covered nearby. Talk stays on a subject long after it last named it."""
        total, decay = [0.0] * len(self.chunks), self._decay
        for term in _rarest(query):
            places, weight = list(self.index.mentions(term)), query[term]
            # Each chunk gets the decay for its distance from the nearest mention.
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
        fresh = self.index.first_mentions()
        return [fresh.get(at, 0) / (length + 5) for at, length in enumerate(self.index.lengths)]
