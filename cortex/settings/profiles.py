"""What differs between providers and models. Rows are applied in order, and the user's come last."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from cortex.settings.units import Count, Duration, Names, OptionalPrice, OptionalShare, OptionalTokens


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    binds_thinking: bool = Field(False, description="Thinking is valid only behind the prefix that produced it.")
    reasoning_field: str | None = Field(
        None, description="A Chat field that every tool-call message must carry, so its reasoning is never retired."
    )
    retires_thinking: bool = Field(False, description="Old thinking is known to be safe to retire.")
    bills_old_thinking: bool = Field(False, description="Earlier turns' thinking counts as input.")
    counts_output_limit: bool = Field(
        False, description="The prompt and the output limit must fit the window together."
    )
    accepts_tools: bool = Field(True, description="The recall tool may be added; if not, recall is in text.")
    accepts_markers: bool = Field(True, description="The gateway may add cache markers of its own.")
    most_tools: Count = Field(
        128, ge=0, description="A request with just so many tools has no room for the recall tool."
    )
    refused_fields: Names = Field((), description="Fields of a reply that the provider refuses to take back.")
    signs_calls: bool = Field(False, description="The first call of each reply needs Gemini's thought signature.")
    alternates_roles: bool = Field(False, description="The chat template refuses two user messages in a row.")
    cache_breakpoints: bool = Field(False, description="Takes prompt_cache_breakpoint on a content part.")
    cache_lifetime: Duration = Field(86_400, description="How long the cache lives without use, at least.")
    cache_expires: bool = Field(True, description="The cache is surely gone once that time has passed.")
    renews_cache: bool = Field(False, description="A request for no output keeps the cache alive.")
    window: OptionalTokens = Field(None, ge=256, description="The context window. It wins over the setting window.")
    input_limit: OptionalTokens = Field(None, ge=256, description="The longest prompt, where that is below the window.")
    input_price: OptionalPrice = Field(None, ge=0, description="Dollars for a million input tokens.")
    output_price: OptionalPrice = Field(None, ge=0, description="Dollars for a million output tokens.")
    cache_read: OptionalShare = Field(None, ge=0, description="Price of a cache read, as a share of the input price.")
    cache_write: OptionalShare = Field(None, ge=0, description="Price of a cache write, as a share of the input price.")


# Patterns search "server model", where the server is one that the gateway recognised, or empty.
_BUILT_IN: tuple[tuple[str, dict[str, Any]], ...] = (
    # A Claude model is bound unless it is known to be older than binding.
    (
        r"claude|\b(opus|sonnet|haiku|fable|mythos)\b",
        {"binds_thinking": True, "cache_lifetime": 300, "renews_cache": True, "most_tools": 0},
    ),
    (
        r"claude-(instant|[1-4]\b)|(opus|sonnet|haiku)-4\b|(opus|sonnet|haiku|fable|mythos)-5(?![-.][1-9]\d?\b)\b",
        {"binds_thinking": False},
    ),
    (r"(opus-(4[-.][5-9]\b|[5-9])|sonnet-(4[-.][6-9]\b|[5-9])|haiku-[5-9]|fable|mythos)", {"bills_old_thinking": True}),
    (
        r"gpt-(5\.([6-9]|\d\d)|[6-9]|[1-9]\d(?!-turbo))",
        {"cache_breakpoints": True, "bills_old_thinking": True, "cache_lifetime": 1_800, "cache_expires": False},
    ),
    # These drop reasoning behind a changed prefix without an error.
    (r"gpt-(6\.([2-9]|\d\d)|[7-9]|[1-9]\d(?!-turbo))", {"binds_thinking": True}),
    # The window less the longest output, which is kept free whatever the request asks for.
    (r"gpt-5", {"input_limit": 272_000}),
    (r"gpt-(5\.([4-9]|\d\d)|[6-9])(?![\d.]*-(mini|nano))", {"input_limit": 922_000}),
    (r"gpt-5[\d.]*-chat", {"input_limit": 128_000}),
    (r"deepseek|kimi|moonshot|\bglm", {"reasoning_field": "reasoning_content"}),
    (r"deepseek|\bglm-(5\.[4-9]|[6-9])", {"bills_old_thinking": True}),
    (r"^vllm ", {"counts_output_limit": True}),
    (r"minimax", {"reasoning_field": "reasoning_details"}),
    (r"gemma|(mi[sx]|minis|devs|codes|magis|pix|vox)tral", {"alternates_roles": True}),
    (r"^(llama\.cpp|omlx) .*qwen", {"retires_thinking": True}),
    (
        r"^(llama\.cpp|omlx|ollama|lm-studio|vllm) ",
        {"cache_breakpoints": False, "binds_thinking": False, "renews_cache": False, "input_limit": None},
    ),
)


def profile_for(model: str, server: str = "", overrides: Mapping[str, Profile] | None = None) -> Profile:
    values: dict[str, Any] = {}
    for pattern, row in _BUILT_IN:
        if re.search(pattern, f"{server} {model.lower()}"):
            values |= row
    for pattern, override in (overrides or {}).items():
        if fnmatchcase(model.lower(), pattern.lower()):
            values |= override.model_dump(exclude_unset=True)
    return Profile(**values)
