"""Observe mode: work out what a turn would have done, once the client has its reply."""

from cortex.check.live import check_reply
from cortex.check.verdict import Verdict
from cortex.model.prompt import Reply
from gateway.engine.context import TurnContext
from gateway.engine.learning import learn_from_usage
from gateway.engine.planner import Planner


def observe(context: TurnContext, reply: Reply | None, is_complete: bool) -> None:
    """Complete the trace of a request that went unchanged. The context's states must be in memory alone."""
    trace, planner = context.trace, Planner(context)
    trace.prompt = context.prompt
    trace.model = context.model()
    trace.route = planner.plan(trace.model)
    trace.reasons += trace.route.reasons
    trace.reply = reply or trace.reply
    trace.conversation = planner.id_with(trace.reply.parts)
    for call in trace.calls:
        call.estimated_tokens = trace.route.own.tokens
    learn_from_usage(context)
    if reply and is_complete and context.checks:
        checked = check_reply(context.prompt, reply, context.contract, ())
        trace.verdict = Verdict.FAILED if checked.defects else checked.verdict
        trace.defects = [defect.kind for defect in checked.defects]
