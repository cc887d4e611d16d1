"""What the gateway knows of each model: its window, its prices, and how its token counts compare with the estimates."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import lru_cache

from cachetools import LRUCache

from cortex.accounts import Prices, plausible_ratio
from cortex.profiles import Profile, profile_for
from cortex.router import Situation
from gateway.settings import Settings
from gateway.upstream.client import Headers, Upstream
from gateway.upstream.discovery import Discovered, discover
from gateway.upstream.overflow import Overflow
from gateway.upstream.prices import published, with_overrides

# Smaller prompts fit any window, and say little about the ratio: a chat template's own tokens outweigh them.
SMALL_PROMPT_TOKENS = 1_000
_KNOWN_FOR_S = 300
_SHRINK = 0.8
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
    binds_thinking: bool = False
    """A signature was rejected, whatever the profile says."""
    _asking: asyncio.Task[None] | None = None
    _asked_at: float | None = None

    def situation(self, settings: Settings, budget: int | None = None, replay_only: bool = False) -> Situation:
        terms = _terms(self.model, self.url, self.found, tuple(settings.profiles.items()))
        windows = filter(None, (settings.window or terms.window, self.learned_window))
        profile = terms.profile.model_copy(update={"binds_thinking": True}) if self.binds_thinking else terms.profile
        return Situation(profile, terms.prices, min(windows, default=None), self.ratio, budget, replay_only)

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

    def learn_overflow(self, overflow: Overflow, estimated: int, assumed_window: int | None) -> None:
        window = overflow.window or assumed_window or int(estimated * self.ratio * _SHRINK)
        if window == assumed_window and not overflow.prompt_tokens and 3 * estimated > window:
            # The prompt was already sized for this window, so it is the estimate that was wrong.
            self.ratio = plausible_ratio(self.ratio, _SHRINK)
        if overflow.prompt_tokens:
            self.ratio = plausible_ratio(overflow.prompt_tokens, estimated)
        if window != assumed_window:
            self.learned_window = window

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
