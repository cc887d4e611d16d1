"""Everything that one turn is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cortex.check.contract import Contract
from cortex.model.prompt import Prompt
from cortex.model.view import Entry
from cortex.routing.route import ModelContext, RequestKind
from cortex.settings.profiles import Profile
from gateway.engine.trace import Trace
from gateway.settings import Settings
from gateway.storage.states import States
from gateway.upstream.catalog import ModelFacts
from gateway.wire.base import Wire


class TurnRequest(Protocol):
    """A `gateway.wire.request.Request`, or one that is worked out from a log and has no bytes."""

    wire: Wire
    prompt: Prompt
    is_overridden: bool

    def field(self, name: str) -> Any: ...

    def override(self, name: str, value: Any) -> None: ...

    def render(
        self, entries: Sequence[Entry] | None, offer_recall: bool, profile: Profile, keeps_head: bool
    ) -> bytes: ...


@dataclass(frozen=True, slots=True)
class TurnContext:
    request: TurnRequest
    trace: Trace
    settings: Settings
    facts: ModelFacts
    states: States
    kind: RequestKind = RequestKind.REPLY
    budget: int | None = None
    """Keep this prompt under so many tokens."""
    contract: Contract | None = None

    @property
    def prompt(self) -> Prompt:
        return self.request.prompt

    @property
    def wire(self) -> Wire:
        return self.request.wire

    @property
    def checks(self) -> bool:
        return self.settings.check or self.contract is not None

    @property
    def binds_text(self) -> bool:
        """The reply's text must meet a contract or a schema, so none of it may go out before it is checked."""
        return self.checks and (self.contract is not None or self.prompt.options.output_schema is not None)

    def model(self) -> ModelContext:
        """What is known of the model now."""
        return self.facts.context(self.settings, self.budget, self.kind, self.prompt.conversation.family())
