"""Finds an ending that cannot be one: nothing at all, an open code block, or a sentence that stops halfway."""

import re
from collections.abc import Iterator

from cortex.check.draft import DraftText, Evidence
from cortex.text.sentences import is_finished, split_sentences

_TAIL_CHARS = 400
_FORMAL_WORDS = 4
_DANGLING = re.compile(r"(?:\w,|\s[(=]|\w \b(?:the|an?|and|or|but|because|of|than|whose|its|their|which is|such as))\Z")
_PROMISE = re.compile(r"\b(?:following|as follows|steps|here (?:is|are) [\w ]+):\Z", re.IGNORECASE)
_NOT_PROSE = re.compile(r"\s*(?:[-*+>#|]|\d+[.)]|[\w *]{1,40}:|\s{4})")


def find(draft: DraftText) -> Iterator[Evidence]:
    end = len(draft.text.rstrip())
    if not end:
        yield Evidence(0, 0, "the draft is empty")
        return
    if draft.blocks and not draft.blocks[-1].closed:
        block = draft.blocks[-1]
        # Blocks nested with fences of one length leave a stray fence, which closes rather than opens.
        is_nested = any("```" in each.code for each in draft.blocks)
        opened_mid_line = re.search(r"[^\n`]```\w*\n", draft.prose)
        if not is_nested and not opened_mid_line and (block.code.strip() or block.language):
            yield Evidence(block.fence_at, block.code_at - 1, "this code block is never closed")
        return
    line = draft.prose[max(end - _TAIL_CHARS, 0) : end].rpartition("\n")[2]
    *finished, last = split_sentences(line)
    if is_finished(last):
        return
    words = len(last.split())
    # After whole sentences in the same paragraph, a last one without its stop was interrupted. In a short, casual
    # line it is just how people write.
    is_formal = sum(len(sentence.split()) for sentence in finished) >= _FORMAL_WORDS
    unstopped = is_formal and words >= 4 and last[-1].islower() and last.split()[-1].isalpha()
    dangles = words >= 3 and _DANGLING.search(last)
    if dangles or _PROMISE.search(last) or (unstopped and not _NOT_PROSE.match(line)):
        yield Evidence(end - len(last), end, "the draft stops in the middle of a sentence")
