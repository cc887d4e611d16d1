"""What the gateway knows of each model: its window, its prices, and how its token counts compare with the estimates."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import lru_cache

from cachetools import LRUCache

from cortex.accounts import Prices, plausible_ratio
from cortex.profiles import Profile, profile_for
from cortex.router import Errand, Situation
from gateway.settings import Settings
from gateway.upstream.client import Headers, Upstream
from gateway.upstream.discovery import Discovered, discover
from gateway.upstream.overflow import Overflow
from gateway.upstream.prices import published, with_overrides

# Smaller prompts fit any window, and say little about the ratio: a chat template's own tokens outweigh them.
SMALL_PROMPT_TOKENS = 1_000
_KNOWN_FOR_S = 300
_SMOOTHING = 0.3
_LONGEST_MODEL_NAME = 200

CURES = {
    "ollama": "raise num_ctx in a Modelfile or set OLLAMA_CONTEXT_LENGTH",
    "lm-studio": "load the model with a larger context length",
}


@lru_cache(maxsize=256)
def _terms(model: str, url: str, found: Discovered, overrides: tuple[tuple[str, Profile], ...]) -> Situation:
    profile = profile_for(model, found.server, dict(overrides))
    # A model on the user's own server has neither the price nor the window of its namesake in the cloud.
    listing = None if found.server else published(model, url)
    prices = found.prices or (listing and listing.prices) or Prices()
    window = profile.window or found.window or (listing.window if listing else None)
    return Situation(profile, with_overrides(prices, profile), window)


@dataclass
class ModelFacts:
    model: str
    url: str = ""
    found: Discovered = field(default_factory=Discovered)
    learned_window: int | None = None
    ratio: float = 1.0
    learned: dict[str, bool] = field(default_factory=dict)
    """Profile fields that the upstream's errors have shown."""
    _asking: asyncio.Task[None] | None = None
    _asked_at: float | None = None

    def situation(self, settings: Settings, budget: int | None = None, errand: Errand = Errand.REPLY) -> Situation:
        terms = _terms(self.model, self.url, self.found, tuple(settings.profiles.items()))
        windows = filter(None, (settings.window or terms.window, self.learned_window))
        profile = terms.profile.model_copy(update=self.learned) if self.learned else terms.profile
        return Situation(profile, terms.prices, min(windows, default=None), self.ratio, budget, errand)

    async def refresh(self, upstream: Upstream, headers: Headers, may_load: bool) -> None:
        """Waits for the first answer only; later ones arrive in the background."""

        async def ask() -> None:
            found = await discover(upstream, self.model, headers, may_load)
            if found.window and found.window != self.found.window:
                self.learned_window = None
            self.found = found if found.window else self.found if self.found.window else found
            self._asked_at, self._asking = time.monotonic(), None

        if self._asking is None and (self._asked_at is None or time.monotonic() - self._asked_at > _KNOWN_FOR_S):
            self._asking = asyncio.create_task(ask())
        if self._asking and self._asked_at is None:
            await asyncio.shield(self._asking)

    def learn_overflow(self, overflow: Overflow, estimated: int) -> None:
        """Only what the error states is kept. A guess could ruin the model for every conversation."""
        self.learned_window = overflow.window or self.learned_window
        if overflow.prompt_tokens and estimated >= SMALL_PROMPT_TOKENS:
            self.ratio = plausible_ratio(overflow.prompt_tokens, estimated)
        if overflow.window and overflow.prompt_tokens and overflow.prompt_tokens < overflow.window:
            self.learned["counts_output_limit"] = True

    def calibrate(self, estimated: int, reported: int) -> None:
        self.ratio += _SMOOTHING * (plausible_ratio(reported, estimated) - self.ratio)

    def ask_again(self) -> None:
        self._asked_at = -_KNOWN_FOR_S


class Catalog:
    def __init__(self) -> None:
        self._facts: LRUCache[tuple[str, str], ModelFacts] = LRUCache(512)

    def facts(self, upstream: Upstream, model: str) -> ModelFacts:
        key = upstream.name, model[:_LONGEST_MODEL_NAME]
        if (facts := self._facts.get(key)) is None:
            facts = self._facts[key] = ModelFacts(key[1], str(upstream.url))
        return facts
