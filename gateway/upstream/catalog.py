"""What the gateway knows of each model: its window, its prices, and how its token counts compare with the estimates."""

import asyncio
import math
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from cachetools import LRUCache
from xxhash import xxh3_128_intdigest

from cortex.model.accounts import Prices, plausible_ratio
from cortex.routing.route import ModelContext, RequestKind
from cortex.settings.profiles import Profile, profile_for
from gateway.settings import Settings
from gateway.upstream.discovery import Ask, Discovered, discover
from gateway.upstream.prices import published, with_overrides
from gateway.upstream.refusals import Overflow
from gateway.upstream.response import CREDENTIAL_HEADERS, Headers

# Smaller prompts fit any window, and say little about the ratio: a chat template's own tokens outweigh them.
SMALL_PROMPT_TOKENS = 1_000
_KNOWN_FOR_S = 300
_WINDOW_LAPSES_S = 3_600
_QUIRK_LAPSES_S = 86_400
_MOST_KEPT = 200
_EXPIRIES_TO_BELIEVE = 2
_SUSPICIONS_TO_BELIEVE = 2
_ACCESS_HEADERS = frozenset({*CREDENTIAL_HEADERS, b"anthropic-beta", b"openai-organization", b"openai-project"})
_LONG_CONTEXT_BETA = re.compile(rb"context-(\d{1,2})m\b")
_SMOOTHING = 0.3
_LONGEST_MODEL_NAME = 200

CURES = {
    "ollama": "raise num_ctx in a Modelfile or set OLLAMA_CONTEXT_LENGTH",
    "lm-studio": "load the model with a larger context length",
}


@lru_cache(maxsize=256)
def _published(model: str, url: str, found: Discovered, overrides: tuple[tuple[str, Profile], ...]) -> ModelContext:
    """The profile, the prices, and the window of the price table."""
    profile = profile_for(model, found.server, dict(overrides))
    # A model on the user's own server has neither the price nor the window of its namesake in the cloud.
    listing = None if found.server else published(model, url)
    prices = found.prices or (listing and listing.prices) or Prices()
    if listing and not found.prices:
        prices = replace(prices, table_url=url)
    return ModelContext(profile, with_overrides(prices, profile), listing.window if listing else None)


def _keep_newest(values: dict[Any, float], key: object, value: float) -> None:
    values.pop(key, None)
    values[key] = value
    for oldest in list(values)[:-_MOST_KEPT]:
        values.pop(oldest, None)


@dataclass
class ModelFacts:
    """What is known of one model as one caller reaches it. Another plan or another beta may have another window."""

    model: str
    url: str = ""
    asked_window: int | None = None
    """The window that a header of the request asks for."""
    found: Discovered = field(default_factory=Discovered)
    _learned_window: int | None = None
    _window_learned_at: float = 0
    _largest_answered: int = 0
    _suspected_window: int | None = None
    _suspected_at: float = 0
    _suspicions: int = 0
    _quirks: dict[str, tuple[object, float]] = field(default_factory=dict)
    """Profile fields that the upstream's errors have shown, each with the time."""
    _usual_ratio: float = 1.0
    _ratios: dict[str, float] = field(default_factory=dict)
    """By family of conversations, since the ratio depends on the text."""
    _heads: dict[object, float] = field(default_factory=dict)
    """When each set of tools and system text was last sent."""
    _expiries_in_a_row: int = 0
    _asking: asyncio.Task[None] | None = None
    _asked_at: float | None = None

    def context(
        self, settings: Settings, budget: int | None = None, kind: RequestKind = RequestKind.REPLY, family: str = ""
    ) -> ModelContext:
        known = _published(self.model, self.url, self.found, tuple(settings.profiles.items()))
        now = time.time()
        quirks = {name: value for name, (value, seen) in self._quirks.items() if now - seen < _QUIRK_LAPSES_S}
        if self._expiries_in_a_row >= _EXPIRIES_TO_BELIEVE and not known.profile.cache_expires:
            quirks["cache_expires"] = True  # Every long pause tests this again, so it need not lapse.
        profile = known.profile.model_copy(update=quirks) if quirks else known.profile
        stated = self._stated_window(profile.window or settings.window, now)
        window = stated or self._guessed_window(known.window)
        return ModelContext(
            profile, known.prices, window, self._ratio(family), budget, kind, window_is_guess=not stated
        )

    def _stated_window(self, configured: int | None, now: float) -> int | None:
        listed = self.found.window if self.found.server or not self.asked_window else None
        learned = self._learned_window if now - self._window_learned_at < _WINDOW_LAPSES_S else None
        return min(filter(None, (configured or listed, learned)), default=None)

    def _guessed_window(self, in_table: int | None) -> int | None:
        """A guess that an answered prompt has outgrown was wrong."""
        suspected = self._suspected_window if self._suspects() and self._suspicions >= _SUSPICIONS_TO_BELIEVE else None
        guess = suspected or self._learned_window or self.asked_window or in_table
        return guess if guess and guess >= self._largest_answered else None

    def _suspects(self) -> bool:
        is_recent = time.time() - self._suspected_at < _WINDOW_LAPSES_S
        return is_recent and not self.has_answered(self._suspected_window or 0)

    def has_answered(self, prompt_tokens: int) -> bool:
        """A prompt as long as this has fitted."""
        return prompt_tokens <= self._largest_answered

    def _ratio(self, family: str) -> float:
        if family in self._ratios:
            return self._ratios[family]
        # A hosted model refuses a prompt that is too long, so there another's text is no reason to cut this one.
        return self._usual_ratio if self.found.server else min(self._usual_ratio, 1.0)

    @property
    def is_stale(self) -> bool:
        return self._asked_at is None or time.monotonic() - self._asked_at > _KNOWN_FOR_S

    async def discover(self, ask: Ask, is_nearby: bool, may_load: bool) -> None:
        found = await discover(ask, self.model, is_nearby, may_load)
        if found.window and found.window != self.found.window:
            self._learned_window = None
        if found.window or not self.found.window:
            self.found = found
        self._asked_at = time.monotonic()

    async def refresh(self, ask: Ask, is_nearby: bool, may_load: bool) -> None:
        """Waits for the first answer only; later ones arrive in the background."""
        if self.is_stale and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self.discover(ask, is_nearby, may_load))
        if self._asking and self._asked_at is None:
            await asyncio.shield(self._asking)

    def learn_window(self, window: int) -> None:
        self._learned_window, self._window_learned_at, self._largest_answered = window, time.time(), 0

    def suspect_window(self, refused_tokens: int) -> None:
        """A prompt was refused without a cause, and a smaller one answered. Once, that may be the text's doing."""
        if self._suspects() and self._suspected_window:
            self._suspicions += 1
            self._suspected_window = min(self._suspected_window, refused_tokens)
        else:
            self._suspicions, self._suspected_window = 1, refused_tokens
        self._suspected_at = time.time()

    def learn_quirks(self, quirks: Mapping[str, object]) -> None:
        self._quirks = self._quirks | {name: (value, time.time()) for name, value in quirks.items()}

    def use_head(self, head: object, now: float) -> float:
        """Gives the time since the last request with this head."""
        idle_s = now - self._heads.get(head, -math.inf)
        _keep_newest(self._heads, head, now)
        return idle_s

    def learn_expiry(self, was_gone: bool) -> None:
        """From a request that came after the cache's lifetime. Some providers promise that only as a minimum."""
        self._expiries_in_a_row = self._expiries_in_a_row + 1 if was_gone else 0

    def learn_answered(self, prompt_tokens: int) -> None:
        self._largest_answered = max(self._largest_answered, prompt_tokens)

    def learn_overflow(self, overflow: Overflow, family: str, estimated: int) -> None:
        """Only what the error states is kept."""
        if overflow.window:
            self.learn_window(overflow.window)
        if overflow.prompt_tokens and estimated >= SMALL_PROMPT_TOKENS:
            _keep_newest(self._ratios, family, plausible_ratio(overflow.prompt_tokens, estimated))
        if overflow.window and overflow.prompt_tokens and overflow.prompt_tokens < overflow.window:
            self.learn_quirks({"counts_output_limit": True})

    def calibrate(self, family: str, estimated: int, reported: int) -> None:
        seen, before = plausible_ratio(reported, estimated), self._ratio(family)
        _keep_newest(self._ratios, family, before + _SMOOTHING * (seen - before))
        self._usual_ratio += _SMOOTHING * (seen - self._usual_ratio)

    def ask_again(self) -> None:
        self._asked_at = -_KNOWN_FOR_S


class Catalog:
    def __init__(self) -> None:
        self._facts: LRUCache[tuple[object, ...], ModelFacts] = LRUCache(2_048)
        self._lock = threading.Lock()

    def facts(self, base_url: str, model: str, caller: str, headers: Headers) -> ModelFacts:
        model = model[:_LONGEST_MODEL_NAME]
        access = b"\n".join(sorted([value for name, value in headers if name in _ACCESS_HEADERS]))
        key = base_url, model, caller, xxh3_128_intdigest(access)
        with self._lock:
            if (facts := self._facts.get(key)) is None:
                facts = self._facts[key] = ModelFacts(model, base_url, _asked_window(headers))
        return facts


def _asked_window(headers: Headers) -> int | None:
    betas = b",".join([value for name, value in headers if name == b"anthropic-beta"])
    millions = _LONG_CONTEXT_BETA.search(betas)
    return int(millions[1]) * 1_000_000 if millions else None
