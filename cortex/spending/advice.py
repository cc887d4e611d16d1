"""What a user could change to spend less. Advice needs a price, a pattern, and a worth that is worth the trouble."""

from collections.abc import Iterable
from dataclasses import dataclass

from cortex.spending.causes import Cause, Miss
from cortex.spending.sums import CauseSum, Spend

_MOST_ADVICE = 3
_LEAST_USD = 0.01
_LEAST_SHARE_OF_SPEND = 0.02
_LEAST_MISSES = 5
_LEAST_REQUESTS_UNUSED = 20
_INTERVENE = "Run: gateway config set mode intervene"

# An expired cache is not among these: the figures do not show whether a longer lifetime would pay for itself.
_CURES: dict[str, tuple[str, str]] = {
    Miss.NO_MARKERS: (
        "had no cache marker on the history",
        'Add "cache_control": {"type": "ephemeral"} at the top level of each request.',
    ),
    Miss.SYSTEM_CHANGED: (
        "lost the cache because the system text had changed",
        "Move whatever varies, such as the time, from the system text to the newest message.",
    ),
    Miss.TOOLS_CHANGED: (
        "lost the cache because the tools had changed",
        "Send the same tools in the same order throughout, and connect MCP servers before a conversation begins.",
    ),
    Miss.HISTORY_CHANGED: (
        "lost the cache because earlier messages had changed",
        "Only append to the history. If your client must cut it, have it cut much at once, and seldom.",
    ),
    Miss.OTHER_MODEL: (
        "lost the cache by a change of model",
        "Choose the model when a conversation begins, or give the other model a conversation of its own.",
    ),
}


@dataclass(frozen=True, slots=True)
class Advice:
    usd: float
    """The most that the step would have saved on these requests. The worths of several steps overlap."""
    finding: str
    step: str


def _about(it: CauseSum) -> Advice | None:
    if it.cause is Cause.CACHE_MISS and it.name in _CURES and it.requests >= _LEAST_MISSES:
        finding, step = _CURES[it.name]
        return Advice(it.usd, f"{it.requests:,} requests {finding}.", step)
    if it.cause is Cause.TOOL_DEFINITIONS and it.name and not it.uses and it.requests >= _LEAST_REQUESTS_UNUSED:
        return Advice(
            it.usd,
            f"The tools of the MCP server {it.name} went with {it.requests:,} requests and were never called.",
            f"Turn it off with /mcp in Claude Code, or run: codex mcp remove {it.name}",
        )
    return None


def advice_for(spend: Spend, causes: Iterable[CauseSum], how_to_intervene: str = _INTERVENE) -> list[Advice]:
    """At most three, the most valuable first. `spend` and `causes` are of the same requests."""
    candidates = [
        Advice(spend.usd_would_save, "The gateway would have cut this bill in intervene mode.", how_to_intervene),
        *filter(None, map(_about, causes)),
    ]
    least = max(_LEAST_USD, _LEAST_SHARE_OF_SPEND * spend.usd_spent)
    return sorted((it for it in candidates if it.usd >= least), key=lambda it: -it.usd)[:_MOST_ADVICE]
