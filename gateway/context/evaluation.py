"""One run with the full context, paired with an optimised run at each budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from cortex.selection.context import Source
from gateway.context.optimization import selector_for
from gateway.context.runs import Attempt, Outcome, Policy, Run, Stage, attempt, run_selector
from gateway.errors import InputError
from gateway.models import Model


class Comparison(StrEnum):
    """From best to worst. Only the first two are wins."""

    IMPROVED = "IMPROVED"
    MAINTAINED = "MAINTAINED"
    NO_SAVING = "NO_SAVING"
    SAFE_FALLBACK = "SAFE_FALLBACK"
    UNMEASURED = "UNMEASURED"
    BOTH_FAILED = "BOTH_FAILED"
    REGRESSED = "REGRESSED"


@dataclass(frozen=True)
class Evaluation:
    baseline: Attempt
    runs: list[Run]

    def compare(self, run: Run) -> Comparison:
        if run.error or not run.attempts:
            return Comparison.UNMEASURED
        if run.answer is None:
            return Comparison.BOTH_FAILED if self.baseline.verification.failed else Comparison.REGRESSED
        if not run.attempts[-1].verified:
            return Comparison.UNMEASURED
        if run.outcome is Outcome.FALLBACK:
            return Comparison.SAFE_FALLBACK
        if run.tokens(self.baseline)["net_saved"] <= 0:
            return Comparison.NO_SAVING
        return Comparison.IMPROVED if self.baseline.verification.failed else Comparison.MAINTAINED

    @property
    def verdict(self) -> Comparison:
        """The worst comparison, so that one good budget never hides a bad one."""
        return max(map(self.compare, self.runs), key=list(Comparison).index)

    def report(self) -> dict[str, Any]:
        runs = [{"comparison": self.compare(run), **run.report(self.baseline)} for run in self.runs]
        return {"verdict": self.verdict, "baseline": self.baseline.report(), "runs": runs}


def evaluate(
    task: str, sources: Sequence[Source], budgets: Sequence[int], model: Model, policy: Policy | None = None
) -> Evaluation:
    """The baseline is asked first, then each budget in the order given."""
    selector, policy = selector_for(task, sources), policy or Policy()
    full = selector.full()
    if not budgets:
        raise InputError("give at least one budget")
    if not policy.fits(full.tokens):
        raise InputError(f"the full context takes {full.tokens:,} tokens and does not fit, so there is no baseline")
    evaluation = Evaluation(attempt(Stage.BASELINE, full, model, policy), [])
    for budget in budgets:
        evaluation.runs.append(run_selector(selector, budget, model, policy))
        if evaluation.runs[-1].error:
            break
    return evaluation
