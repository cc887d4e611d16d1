"""Split one request's bill by cause. The shares add up to the bill.

Old text is charged to its own cause at the price of a cache read. If it was not read from the cache, what it cost
beyond that is charged to the miss. So a miss's share is what the request would have saved by a hit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from cortex.model.accounts import Charge
from cortex.spending.outline import Fingerprint, Outline

# Caches work in steps of up to 2,048 tokens, and keep no prompt that is much shorter.
_LARGEST_STEP_TOKENS = 2_048


class Cause(StrEnum):
    SYSTEM_TEXT = "system_text"
    TOOL_DEFINITIONS = "tool_definitions"
    SYSTEM_AND_TOOLS = "system_and_tools"
    """Where the two cannot be told apart."""
    HISTORY = "history"
    PACKETS = "packets"
    NEW_TEXT = "new_text"
    OUTPUT = "output"
    FEES = "fees"
    HIDDEN_ROUNDS = "hidden_rounds"
    RENEWALS = "renewals"
    CACHE_MISS = "cache_miss"
    UNRECORDED = "unrecorded"


class Miss(StrEnum):
    EXPIRED = "expired"
    OTHER_MODEL = "other_model"
    NO_MARKERS = "no_markers"
    TOOLS_CHANGED = "tools_changed"
    SYSTEM_CHANGED = "system_changed"
    HISTORY_CHANGED = "history_changed"
    FOLD = "fold"
    UNEXPLAINED = "unexplained"


class Share(NamedTuple):
    cause: Cause
    name: str
    """The tool, the MCP server or the `Miss`."""
    bill: float
    """In uncached input tokens."""
    uses: int = 0
    """For an MCP server: 1 if the conversation has called it."""


@dataclass(frozen=True, slots=True)
class Cached:
    """What a request left in the provider's cache."""

    fingerprint: Fingerprint
    tokens: int
    lifetime_s: int


@dataclass(frozen=True, slots=True)
class Earlier:
    """The request that a later one goes on from."""

    cached: Cached
    idle_s: float
    """Since its cache was last used or renewed."""


@dataclass(frozen=True, slots=True)
class Billed:
    outline: Outline
    charges: Sequence[Charge]
    """Of each upstream call that was answered, in one unit. The last gave the client's reply."""
    was_rewritten: bool = False
    """The gateway changed text that the cache held."""
    lacks_markers: bool = False
    """This provider caches only what a request marks, and the history has no marker."""
    stated_miss: Miss | None = None
    """The provider's own diagnosis."""


def goes_on_from(later: Fingerprint, earlier: Fingerprint) -> bool:
    return earlier.history in (later.history_before, later.history)


def _old_parts(outline: Outline) -> list[Share]:
    """With estimated tokens in place of a bill."""
    # A log has only a part of the system text, which a line of its own would pass off as the whole.
    head = Cause.SYSTEM_AND_TOOLS if outline.system_has_tools else Cause.SYSTEM_TEXT
    parts = [
        Share(head, "", outline.system),
        Share(Cause.PACKETS, "", outline.packets),
        *[Share(Cause.HISTORY, tool, tokens) for tool, tokens in outline.history.items()],
    ]
    for server, tokens in outline.tools.items():
        parts.append(Share(Cause.TOOL_DEFINITIONS, server, tokens, int(server in outline.servers_called)))
    return [part for part in parts if part.bill > 0]


def _old_uncached_tokens(billed: Billed) -> float:
    outline, usage = billed.outline, billed.charges[0].usage
    return max(usage.input * outline.old / max(outline.old + outline.new, 1) - (usage.cache_read or 0), 0)


def may_have_missed(billed: Billed) -> bool:
    """If not, `causes_of` has no need of the earlier request."""
    return not billed.outline.is_first and _is_miss(billed, _old_uncached_tokens(billed))


def _is_miss(billed: Billed, tokens: float) -> bool:
    return tokens > (0 if billed.was_rewritten else _LARGEST_STEP_TOKENS)


def _reason_for_miss(billed: Billed, earlier: Earlier | None) -> Miss:
    """Where several hold, the first that would have lost the cache by itself. Our own fold comes last."""
    now, usage = billed.outline.fingerprint, billed.charges[0].usage
    if earlier and earlier.idle_s > earlier.cached.lifetime_s:
        return Miss.EXPIRED
    if billed.stated_miss:
        return billed.stated_miss
    before = earlier.cached.fingerprint if earlier else now
    if before.model != now.model:
        return Miss.OTHER_MODEL
    if billed.lacks_markers and not usage.cache_write:
        return Miss.NO_MARKERS
    if before.tools != now.tools:
        return Miss.TOOLS_CHANGED
    if before.system != now.system:
        return Miss.SYSTEM_CHANGED
    if not goes_on_from(now, before):
        return Miss.HISTORY_CHANGED
    return Miss.FOLD if billed.was_rewritten else Miss.UNEXPLAINED


def _missed_tokens(billed: Billed, earlier: Earlier | None) -> float:
    if not may_have_missed(billed):
        return 0
    missed = _old_uncached_tokens(billed)
    if earlier and not billed.was_rewritten:
        # Estimates stray, but no more can have been lost than the provider counted last time.
        missed = min(missed, earlier.cached.tokens - (billed.charges[0].usage.cache_read or 0))
    return missed if _is_miss(billed, missed) else 0


def _input_shares(billed: Billed, earlier: Earlier | None) -> list[Share]:
    charge, parts = billed.charges[0], _old_parts(billed.outline)
    if not parts:
        return [Share(Cause.NEW_TEXT, "", charge.input_bill)]
    read = min(charge.usage.cache_read or 0, charge.usage.input)
    read_price = charge.prices.read_price(charge.usage)
    full_price = (charge.input_bill - read * read_price) / max(charge.usage.input - read, 1)
    if billed.outline.is_first:
        old_bill, miss_bill = read * read_price + _old_uncached_tokens(billed) * full_price, 0.0
    else:
        missed = _missed_tokens(billed, earlier)
        old_bill = read * read_price + missed * min(read_price, full_price)
        miss_bill = missed * max(full_price - read_price, 0)
    estimated = sum([part.bill for part in parts])
    return [
        *[Share(cause, name, old_bill * tokens / estimated, uses) for cause, name, tokens, uses in parts],
        Share(Cause.CACHE_MISS, _reason_for_miss(billed, earlier), miss_bill),
        Share(Cause.NEW_TEXT, "", charge.input_bill - old_bill - miss_bill),
    ]


def causes_of(billed: Billed, earlier: Earlier | None) -> list[Share]:
    charges = billed.charges
    hidden = sum([it.input_bill for it in charges[1:]]) + sum([it.output_bill for it in charges[:-1]])
    shares = [
        *_input_shares(billed, earlier),
        Share(Cause.OUTPUT, "", charges[-1].output_bill),
        Share(Cause.HIDDEN_ROUNDS, "", hidden),
        Share(Cause.FEES, "", sum([charge.fees for charge in charges])),
    ]
    return [share for share in shares if share.bill > 1e-6]
