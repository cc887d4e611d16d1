"""What is kept of a conversation from one request to the next. `codec` has the stored form."""

from dataclasses import dataclass

from cortex.model.conversation import Result
from cortex.model.plan import Hidden, Plan


@dataclass(frozen=True, slots=True)
class Link:
    """What a request that continues a reply held on the server must know of it."""

    conversation: str
    stored_as: str
    """The client knows a reply by its first round's id, while the server has all of it under the last one's."""
    answers: tuple[Result, ...]
    offers_recall: bool


Record = Plan | Hidden | Link
