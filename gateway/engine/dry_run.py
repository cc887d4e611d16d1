"""Planning that sends nothing and stores nothing, for replaying a conversation that has already taken place."""

from collections.abc import Sequence
from dataclasses import dataclass

from cortex.model.identity import name_of
from cortex.model.prompt import Prompt
from cortex.model.view import Entry
from cortex.routing.route import ModelContext, Route
from cortex.settings.profiles import Profile
from gateway.engine.context import TurnContext
from gateway.engine.planner import Planner
from gateway.engine.trace import Trace
from gateway.errors import GatewayError
from gateway.settings import Settings
from gateway.storage.states import States
from gateway.upstream.catalog import ModelFacts
from gateway.wire import WIRES
from gateway.wire.base import Wire


@dataclass
class _LoggedRequest:
    """It has no bytes, so none are written for it."""

    prompt: Prompt
    wire: Wire = WIRES["chat"]
    is_overridden: bool = False

    def field(self, name: str) -> None:
        return None

    def override(self, name: str, value: object) -> None:
        self.is_overridden = True

    def render(self, entries: Sequence[Entry] | None, offer_recall: bool, profile: Profile, keeps_head: bool) -> bytes:
        return b""


class DryRun:
    def __init__(self) -> None:
        self._states = States(None)
        self._facts = ModelFacts("")

    def route(self, prompt: Prompt, time: float, model: ModelContext, settings: Settings) -> Route:
        """What the gateway would send for this prompt at this time, after those that it has been given."""
        trace = Trace(time, id="")
        route = Planner(TurnContext(_LoggedRequest(prompt), trace, settings, self._facts, self._states)).plan(model)
        if trace.has_own_fault:  # A live request would go unfolded, which here would only falsify a figure.
            raise GatewayError(f"the gateway failed: {trace.warnings[0]}")
        return route

    def renewed(self, prompt: Prompt, time: float, only_head: bool) -> None:
        """The cache of this prompt, which was the last to be routed, has been renewed."""
        self._states.note_renewed("", name_of(prompt), time, only_head)
