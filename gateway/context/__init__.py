"""Optimise a context for a task, run it through a model, or compare it with the full context."""

from cortex.selection.choice import Disposition, Refused
from cortex.selection.packet import Packet, Record, Source
from gateway.context.evaluation import Comparison, Evaluation, evaluate
from gateway.context.optimization import Optimization, optimize, read_sources
from gateway.context.runs import Outcome, Policy, Run, run

__all__ = [
    "Comparison",
    "Disposition",
    "Evaluation",
    "Optimization",
    "Outcome",
    "Packet",
    "Policy",
    "Record",
    "Refused",
    "Run",
    "Source",
    "evaluate",
    "optimize",
    "read_sources",
    "run",
]
