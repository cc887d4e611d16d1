"""Search texts for a query. Blocks are ranked first, and then the units of the best blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached

from cortex.recall.corpus import Corpus, SearchedText
from cortex.recall.hits import Hit, write_hits
from cortex.recall.units import Span, blocks, units
from cortex.text.ranking import Query, best
from cortex.text.terms import searchable

SEARCH_TOKENS = 1_400
_NO_MATCH = "[Gateway: no archived text matches. Try other words, or run the tool again.]"
_BEST_BLOCKS = 24
_BEST_UNITS = 40
_BLOCK_SHARE = 0.3
"""What a unit gains from the score of the block around it, which may name its subject."""
_WEAKEST_SHARE = 0.25
"""Of the best unit's score. A weaker match is not worth its tokens."""
_CACHED_BYTES = 32 << 20
_BLOCK_OVERHEAD_BYTES = 300


@dataclass(frozen=True, slots=True)
class _Block:
    span: Span
    words: bytes


def _memory_of(found: Sequence[_Block]) -> int:
    """The text is counted too, as the cache keeps it alive."""
    return sum([2 * len(block.words) + _BLOCK_OVERHEAD_BYTES for block in found])


def _words(text: str, span: Span, title: str) -> bytes:
    return searchable(f"{title} {text[span.start : span.end]}")


@cached(LRUCache(_CACHED_BYTES, getsizeof=_memory_of), lock=Lock())
def _blocks_of(text: str, title: str) -> list[_Block]:
    return [_Block(span, _words(text, span, title)) for span in blocks(text)]


def _title(text: SearchedText) -> str:
    """A call can be found by its tool and target too."""
    return text.origin if text.moment and not text.is_said else ""


def best_hits(words: str, texts: Sequence[SearchedText]) -> list[Hit]:
    """The units that match, best first."""
    query = Query(words)
    all_blocks = [(at, block) for at, text in enumerate(texts) for block in _blocks_of(text.text, _title(text))]
    in_blocks = query.tally(block.words for _, block in all_blocks)
    block_scores = in_blocks.scores()

    hits, unit_words, surroundings = [], [], []
    for number in sorted(best(block_scores, _BEST_BLOCKS)):
        at, block = all_blocks[number]
        text = texts[at]
        for unit in units(text.text, block.span):
            hits.append(Hit(at, unit))
            unit_words.append(_words(text.text, unit, _title(text) if unit.start == 0 else ""))
            surroundings.append(block_scores[number])
    own_scores = query.tally(unit_words).scores(in_blocks.weights())
    scores = [own + _BLOCK_SHARE * around if own else 0 for own, around in zip(own_scores, surroundings, strict=True)]
    ranked = best(scores, _BEST_UNITS)
    return [hits[number] for number in ranked if scores[number] >= _WEAKEST_SHARE * scores[ranked[0]]]


def search(words: str, corpus: Corpus, budget_tokens: int) -> str:
    """The best units that fit the budget, each once, in the order of the conversation."""
    hits = best_hits(words, corpus.texts)
    return write_hits(corpus, hits, Query(words), min(budget_tokens, SEARCH_TOKENS)) if hits else _NO_MATCH
