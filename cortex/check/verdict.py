"""How much is known about an answer."""

from enum import StrEnum


class Verdict(StrEnum):
    DETERMINISTIC = "DETERMINISTICALLY VERIFIED"
    """A value equals the one that was expected."""
    CONTRACT = "CONTRACT VERIFIED"
    """The shape is right, which says nothing of the values."""
    MODEL_ASSISTED = "MODEL-ASSISTED CHECK"
    """A model's opinion."""
    UNMEASURED = "UNMEASURED"
    """Nothing could be checked. This is never a pass."""
    FAILED = "FAILED"


def excerpt(text: str, limit: int = 160) -> str:
    """One short line of a text, keeping both of its ends."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} … {text[-limit // 2 :]}"
    return " ".join(text.split())
