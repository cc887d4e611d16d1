"""Names that a client or a provider chose, made fit to be stored."""

from functools import lru_cache

from cortex.text.secrets import mask_secrets

LONGEST_LABEL = 120


@lru_cache(maxsize=256)
def _masked(text: str) -> str:
    return "".join(filter(str.isprintable, mask_secrets(text)))[:LONGEST_LABEL]


def label(text: str) -> str:
    return _masked(text[: 4 * LONGEST_LABEL])
