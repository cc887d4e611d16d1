"""Optimise a context for a task, run it through a model, or compare it with the full context."""

from cortex.selection.choice import Disposition, Refused
from cortex.selection.context import ChunkRecord, ContextPrompt, Source
from gateway.context.evaluation import Comparison, Evaluation, evaluate
from gateway.context.optimization import Optimization, optimize, read_sources
from gateway.context.runs import Outcome, Policy, Run, run

__all__ = [
    "ChunkRecord",
    "Comparison",
    "ContextPrompt",
    "Disposition",
    "Evaluation",
    "Optimization",
    "Outcome",
    "Policy",
    "Refused",
    "Run",
    "Source",
    "evaluate",
    "optimize",
    "read_sources",
    "run",
]
