"""Ranks distinctive names by how likely the next replies are to need them, for the tokens that they take."""

from collections import defaultdict

from capsule.passages import Source
from capsule.records import Voice
from cortex.model.conversation import Call
from cortex.text.names import names_in
from cortex.text.tokens import estimate_tokens

_SEEN = 0.2  # A name that was only seen, against one that somebody wrote.
_FADES_AFTER = 6  # Passages.
_LONG_LIST = 30  # A name among hundreds in one listing says less than one among a few.
_MOST_NAMES = 20_000


def ranked_names(source: Source) -> tuple[str, ...]:
    scores: defaultdict[str, float] = defaultdict(float)
    for age, passage in enumerate(reversed(source.passages)):
        names = names_in(passage.text)
        if isinstance(passage.part, Call):
            keys = {key for key, _ in passage.part.fields()}
            names = [name for name in names if name not in keys]
        weight = _SEEN if passage.voice in (Voice.OUTPUT, Voice.OTHER) else 1
        weight /= (1 + age / _FADES_AFTER) * (1 + len(names) / _LONG_LIST) ** 0.5
        for name in names:
            scores[name] += weight
    likeliest = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_NAMES]
    return tuple(sorted(likeliest, key=lambda name: -scores[name] / estimate_tokens(f" {name}")))
