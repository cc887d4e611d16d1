"""Observe mode: work out what a turn would have done, once the client has its reply."""

import threading

from cachetools import LRUCache

from cortex.check.live import check_reply
from cortex.check.verdict import Verdict
from cortex.model.prompt import Prompt, Reply
from cortex.recall.misses import Misses, Recalls
from cortex.routing.route import Route
from gateway.engine.context import TurnContext
from gateway.engine.learning import learn_from_usage
from gateway.engine.planner import Planner
from gateway.engine.trace import Trace

_REMEMBERED_BYTES = 32 << 20


def _weight(misses: Misses) -> int:
    """The cache would refuse an entry that outweighs all of it."""
    return min(1_000 + misses.memory_bytes, _REMEMBERED_BYTES)


class ObservedMisses:
    """Follows each folded conversation, in memory. One that is forgotten is charged again for what it had recalled."""

    def __init__(self) -> None:
        self._misses: LRUCache[tuple[str, str], Misses] = LRUCache(_REMEMBERED_BYTES, getsizeof=_weight)
        self._lock = threading.Lock()

    def recalls_for(self, trace: Trace, prompt: Prompt, route: Route) -> Recalls:
        if route.entries is None:
            return Recalls()
        key = trace.caller, trace.conversation
        with self._lock:
            misses = self._misses.pop(key, None) or Misses()
        has_folded = bool(route.revision.packets)
        recalls = misses.recalls_for(prompt.conversation, route.entries, trace.reply.parts, has_folded)
        with self._lock:
            self._misses[key] = misses
        return recalls


def observe(context: TurnContext, reply: Reply | None, is_complete: bool, misses: ObservedMisses) -> None:
    """Complete the trace of a request that went unchanged. The context's states must be in memory alone."""
    trace, planner = context.trace, Planner(context)
    trace.prompt = context.prompt
    trace.model = context.model()
    trace.route = planner.plan(trace.model)
    trace.reasons += trace.route.reasons
    trace.reply = reply or trace.reply
    trace.conversation = planner.id_with(trace.reply.parts)
    trace.would_recall = misses.recalls_for(trace, context.prompt, trace.route)
    for call in trace.calls:
        call.estimated_tokens = trace.route.own.tokens
    learn_from_usage(context)
    if reply and is_complete and context.checks:
        checked = check_reply(context.prompt, reply, context.contract, ())
        trace.verdict = Verdict.FAILED if checked.defects else checked.verdict
        trace.defects = [defect.kind for defect in checked.defects]
