"""Read what a provider counted for one reply, and whatever else decides its price."""

import re
from dataclasses import replace
from typing import Any

from cortex.model.prompt import SideCall, Usage
from gateway.wire.jsonio import Json
from gateway.wire.shapes import as_count, as_object, as_objects, optional_count

_TICKS_PER_DOLLAR = 1e10
_MOST_DOLLARS = 1e6
_MOST_ITERATIONS = 100
_NAME = re.compile(r"[\w.:/@-]{1,80}", re.ASCII)


def _name(value: Any) -> str:
    """It goes into the ledger, so anything but a short name is dropped."""
    if not value:
        return ""
    return value if isinstance(value, str) and _NAME.fullmatch(value) else "unknown"


def _messages_counts(usage: Json) -> Usage:
    read = optional_count(usage.get("cache_read_input_tokens"))
    written = as_count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input=as_count(usage.get("input_tokens")) + (read or 0) + written,
        cache_read=read,
        cache_write=written,
        output=as_count(usage.get("output_tokens")),
        long_cache_write=as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
    )


def _side_calls(iterations: list[Json]) -> tuple[SideCall, ...]:
    """The top-level counts hold the answering model's messages, and no other iteration."""
    stand_in = next((it.get("model") for it in iterations if it.get("type") == "fallback_message"), None)

    def is_billed_apart(iteration: Json) -> bool:
        if iteration.get("type") == "message":  # A model that declined after it had begun to answer.
            return bool(stand_in and iteration.get("model") not in (None, stand_in) and iteration.get("output_tokens"))
        return iteration.get("type") != "fallback_message"

    apart = list(filter(is_billed_apart, iterations))[:_MOST_ITERATIONS]
    return tuple(SideCall(_name(it.get("model")), _messages_counts(it)) for it in apart)


def messages_usage(usage: Json) -> Usage:
    searches = as_count(as_object(usage.get("server_tool_use")).get("web_search_requests"))
    iterations = as_objects(usage.get("iterations"))
    counts = _messages_counts(usage)
    return (
        replace(counts, web_searches=searches, side_calls=_side_calls(iterations)) if searches or iterations else counts
    )


def openai_usage(usage: Json, input_name: str, output_name: str) -> Usage:
    """Chat and Responses differ only in what they call the input and the output."""
    prompt, output = as_count(usage.get(input_name)), as_count(usage.get(output_name))
    of_input, of_output = as_object(usage.get(f"{input_name}_details")), as_object(usage.get(f"{output_name}_details"))
    reads = of_input.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens")
    read = optional_count(next((count for count in reads if count is not None), None))
    written = as_count(of_input.get("cache_write_tokens"))
    for_12_hours = as_count(as_object(of_input.get("cache_write_tokens_details")).get("ttl_12h_tokens"))

    # xAI and Gemini count reasoning beside the output, which only the total or an impossible share gives away.
    reasoning = as_count(of_output.get("reasoning_tokens"))
    unexplained = as_count(usage.get("total_tokens")) - prompt - output
    if unexplained > 0 and unexplained == (read or 0) + written:
        prompt += unexplained
    elif unexplained > 0:
        output += min(unexplained, reasoning or unexplained)
    elif reasoning > output and "total_tokens" not in usage:
        output += reasoning

    return Usage(
        input=prompt,
        cache_read=read,
        cache_write=written,
        output=output,
        long_cache_write=for_12_hours,
        long_lifetime="12h" if for_12_hours else "1h",
        input_audio=as_count(of_input.get("audio_tokens")),
        output_audio=as_count(of_output.get("audio_tokens")),
    )


def _dollars(value: Any, per_dollar: float = 1) -> float | None:
    is_possible = type(value) in (int, float) and 0 <= value < _MOST_DOLLARS * per_dollar
    return value / per_dollar if is_possible else None


def _stated_usd(usage: Json) -> float | None:
    cost = usage.get("cost")
    if cost is None:
        return _dollars(usage.get("cost_in_usd_ticks"), _TICKS_PER_DOLLAR)  # xAI
    if isinstance(cost, dict):
        return _dollars(cost.get("total_cost"))  # Perplexity
    if not usage.get("is_byok"):
        return _dollars(cost)
    # With the user's own key, OpenRouter's `cost` is only its fee.
    fee, inference = _dollars(cost), _dollars(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    return None if fee is None or inference is None else fee + inference


def _searches_in(output: Any) -> int:
    """Responses lists its searches as items. Opening a page is free."""
    items = output if isinstance(output, list) else ()
    calls = [item for item in items if isinstance(item, dict) and item.get("type") == "web_search_call"]
    return sum(as_object(call.get("action")).get("type", "search") == "search" for call in calls)


def with_terms(counts: Usage, body: Json) -> Usage:
    """Adds what the reply says of its price. That is written alike in every format."""
    usage = body["usage"]
    tier, speed = _name(usage.get("service_tier") or body.get("service_tier")), _name(usage.get("speed"))
    stated, searches = _stated_usd(usage), counts.web_searches or _searches_in(body.get("output"))
    if not (tier or speed or searches) and stated is None:
        return counts
    return replace(counts, service_tier=tier, speed=speed, stated_usd=stated, web_searches=searches)
