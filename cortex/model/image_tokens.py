"""What an image costs, by each provider's published rule for its width and height."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True, slots=True)
class ImageSize:
    width: int
    height: int
    detail: str = ""
    """How closely the client asks an OpenAI model to look."""


ImageRule = Callable[[ImageSize], int]


@dataclass(frozen=True, slots=True)
class _Patches:
    """The image is scaled down to a longest edge and a number of square patches, and each patch is paid for."""

    side: int
    longest_edge: int
    most_patches: int
    tokens_each: float = 1

    def __call__(self, size: ImageSize) -> int:
        scale = min(1, self.longest_edge / max(size.width, size.height))
        patches = math.ceil(size.width * scale / self.side) * math.ceil(size.height * scale / self.side)
        return math.ceil(min(patches, self.most_patches) * self.tokens_each)


@dataclass(frozen=True, slots=True)
class _Tiles:
    """The image is scaled down to 2,048 by 768 pixels, and each tile of 512 is paid for, on top of a base."""

    base: int
    tokens_each: int

    def __call__(self, size: ImageSize) -> int:
        if size.detail == "low":
            return self.base
        scale = min(1, 2_048 / max(size.width, size.height), 768 / min(size.width, size.height))
        across, down = (math.ceil(max(round(edge * scale), 1) / 512) for edge in (size.width, size.height))
        return self.base + self.tokens_each * across * down


_GPT_HIGH = _Patches(32, 2_048, 2_500, 1.2)
_GPT_BY_DETAIL = {"low": _Patches(32, 512, 256, 1.2), "original": _Patches(32, 6_000, 10_000, 1.2)}


def _newer_gpt(size: ImageSize) -> int:
    """Some models take `auto` for `original`. Taking it for `high` never overstates a saving."""
    return _GPT_BY_DETAIL.get(size.detail, _GPT_HIGH)(size)


def _gemini(_: ImageSize) -> int:
    return 1_120


DEFAULT_RULE = _Patches(28, 1_568, 1_568)
"""That of Claude up to 4.6, which is also near what open models take."""

_RULES: list[tuple[str, ImageRule]] = [
    (r"claude-(3|\w+-4([-.][0-6])?(?![-.]?\d(?!\d{3})))", DEFAULT_RULE),
    (r"claude", _Patches(28, 2_576, 4_784)),
    (r"(gpt-(4\.1|5(\.\d)?)|o4)-(mini|nano)", _Patches(32, 2_048, 1_536, 1.2)),
    (r"gpt-4|computer-use", _Tiles(85, 170)),
    (r"gpt-5(\.1)?(?![.\d])|\bo[13]\b", _Tiles(70, 140)),
    (r"gpt-\d", _newer_gpt),
    (r"gemini", _gemini),
]
"""The first whose pattern is in the model's name holds."""


@lru_cache(maxsize=64)
def image_rule(model: str) -> ImageRule:
    return next((rule for pattern, rule in _RULES if re.search(pattern, model.lower())), DEFAULT_RULE)
