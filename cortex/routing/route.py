"""What the router is told about a request, and what it decides."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from cortex.caching.lifetime import Warmth
from cortex.folding.excerpts import count_refetches
from cortex.folding.fold import Draft
from cortex.model.accounts import Prices, PromptSize
from cortex.model.plan import ChatCut, Plan
from cortex.model.prompt import Prompt
from cortex.model.view import Entry
from cortex.settings.profiles import Profile


class Decision(StrEnum):
    PASS = "pass"
    """The history goes as the client sent it."""
    CARRY = "carry"
    """Earlier decisions are replayed, and nothing new is decided."""
    FOLD = "fold"
    TRIM = "trim"
    """Thinking was retired, or a result's text was replaced."""
    SELECT = "select"
    THINK = "think"
    REFUSE = "refuse"
    FALLBACK = "fallback"
    RENEW = "renew"
    """No client's request: the gateway kept the cache alive."""


class Recall(StrEnum):
    NONE = "none"
    TOOL = "tool"
    TEXT = "text"


class RequestKind(StrEnum):
    REPLY = "reply"
    SIDE = "side"
    """Such as compaction. It is folded only to fit, and the conversation inherits nothing of that."""
    COUNT = "count"
    """It gets the present view, and nothing is decided."""


@dataclass(frozen=True, slots=True)
class ModelContext:
    """What the gateway knows of the model, and what this request's headers and retries add."""

    profile: Profile = field(default_factory=Profile)
    prices: Prices = field(default_factory=Prices)
    window: int | None = None
    ratio: float = 1.0
    """Real tokens for each estimated one."""
    budget: int | None = None
    kind: RequestKind = RequestKind.REPLY
    window_is_guess: bool = False
    """Neither the user nor the upstream has stated it."""
    warmth: Warmth = Warmth.WARM
    """Of the cache. The router works it out."""
    head_is_renewed: bool = False
    """The gateway has kept the tools and the system text cached, though not the history. The router works it out."""


@dataclass(frozen=True, slots=True)
class Route:
    decision: Decision
    reasons: tuple[str, ...]
    own: PromptSize
    """The client's request."""
    size: PromptSize
    """What is sent."""
    entries: Sequence[Entry] | None = None
    """None: the client's history, untouched."""
    recall: Recall = Recall.NONE
    draft: Draft | None = None
    warmth: Warmth = Warmth.WARM
    """Of the cache for what is sent."""
    own_warmth: Warmth = Warmth.WARM
    """What it would be without the gateway's renewals."""
    head_is_renewed: bool = False
    idle_s: float = 0
    """The pause before the request, if it outlasted the cache's lifetime."""
    buys_head: bool = False
    """It writes the head to the one-hour cache, for the first time or after that has expired."""
    lasts: bool = True
    """Whether later requests are to replay what was decided."""
    chat_cut: ChatCut | None = None
    """Of a selection, if it differs from the one in the plan."""

    def is_made_to_fit(self, model: ModelContext) -> bool:
        """Whether the client's own request is over a known window, and so could not have been sent as it came."""
        if not model.window or model.window_is_guess:
            return False
        return self.size.tokens < self.own.tokens and self.own.tokens * model.ratio > model.window

    def with_another_head(self) -> "Route":
        """For a request whose model, tools or system text have changed, so that what was kept cached is of no use."""
        return replace(self, warmth=self.own_warmth, head_is_renewed=False, buys_head=self.keeps_head)

    @property
    def keeps_head(self) -> bool:
        return bool(self.draft and self.draft.plan.keeps_head)

    @property
    def head_outlasts_history(self) -> bool:
        return self.keeps_head or self.head_is_renewed

    @property
    def cold(self) -> bool:
        return self.warmth is Warmth.COLD

    @property
    def rewrites(self) -> bool:
        return self.entries is not None or self.recall is Recall.TOOL

    @property
    def refetches(self) -> int:
        return count_refetches(self.draft) if self.draft and self.draft.plan.packets else 0

    @property
    def revision(self) -> Plan:
        return self.draft.revision if self.draft else Plan(chat_cut=self.chat_cut)


def own_size(prompt: Prompt) -> PromptSize:
    rounds = prompt.conversation.rounds
    return PromptSize(prompt.tokens, fresh=rounds[-1].tokens if rounds else prompt.tokens)


def own_history(prompt: Prompt, decision: Decision, *reasons: str) -> Route:
    """The route on which the request goes as it came."""
    own = own_size(prompt)
    return Route(decision, reasons, own=own, size=own)
