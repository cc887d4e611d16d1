"""Ask with a packet, verify, expand, and fall back. Every call is counted, and a fallback is never a win."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from cortex.check.contract import Contract, Expected
from cortex.check.retry import Attempts, NextStep
from cortex.check.verdict import Verdict
from cortex.check.verify import Finding, Verification, verify
from cortex.recall.request import request_of_text
from cortex.selection.context import ContextPrompt, ContextSelector, Source
from gateway.context.optimization import Optimization, selector_for
from gateway.errors import ModelError
from gateway.models import Answer, Model

_EXPANSION_SHARE = 0.25


class Stage(StrEnum):
    OPTIMIZED = "optimized"
    EXPANSION = "expansion"
    FALLBACK = "fallback"
    BASELINE = "baseline"


class Outcome(StrEnum):
    OPTIMIZED = "OPTIMIZED"
    EXPANDED = "EXPANDED"
    FALLBACK = "FALLBACK"
    FAILED = "FAILED"
    FULL_CONTEXT_REQUIRED = "FULL_CONTEXT_REQUIRED"
    """The full context was needed, but does not fit the window or was not allowed."""
    STOPPED = "STOPPED"
    """The model failed, or another one answered."""


_ACCEPTED_AT = {
    Stage.OPTIMIZED: Outcome.OPTIMIZED,
    Stage.EXPANSION: Outcome.EXPANDED,
    Stage.FALLBACK: Outcome.FALLBACK,
}


@dataclass(frozen=True)
class Policy:
    contract: Contract | None = None
    expected: Expected | None = None
    max_expansions: int = 2
    fallback: bool = True
    max_prompt_tokens: int | None = None
    """What the model's window leaves for a prompt, where that is known."""

    def fits(self, tokens: int) -> bool:
        return self.max_prompt_tokens is None or tokens <= self.max_prompt_tokens


@dataclass(frozen=True)
class ModelCall:
    stage: Stage
    packet: ContextPrompt
    answer: Answer


@dataclass(frozen=True)
class Attempt(ModelCall):
    verification: Verification
    wanted: list[str]
    """Words to expand with. Never an expected value: that would hand the model its answer key."""

    @property
    def verified(self) -> bool:
        return self.verification.verdict in (Verdict.DETERMINISTIC, Verdict.CONTRACT)

    @property
    def needs_retry(self) -> bool:
        return self.verification.failed

    def objection(self, best: "Attempt | None") -> None:
        """A later attempt saw more of the context, and a failed one is never given out, so the latest stands."""

    def report(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "answer": self.answer,
            "verdict": self.verification.verdict,
            "findings": self.verification.findings,
        }


def attempt(stage: Stage, packet: ContextPrompt, model: Model, policy: Policy) -> Attempt:
    return _check(ModelCall(stage, packet, model.ask(packet.text)), policy)


def _check(call: ModelCall, policy: Policy) -> Attempt:
    stage, packet, answer = call.stage, call.packet, call.answer
    if recall := request_of_text(answer.text):
        asked = Finding(Verdict.FAILED, "answer", "the model asked for more context")
        return Attempt(stage, packet, answer, Verification((asked,)), [recall[1].query])
    findings = verify(answer.text, policy.contract, policy.expected).findings
    if answer.cut_off:
        findings += (Finding(Verdict.FAILED, "answer", "the answer was cut off at the output limit"),)
    verification = Verification(findings)
    failed = {finding.name.removesuffix(" value") for finding in verification.failures}
    names = [each.name for each in policy.contract.fields] if policy.contract else []
    names += policy.expected.field_values if policy.expected else []
    return Attempt(stage, packet, answer, verification, [name for name in dict.fromkeys(names) if name in failed])


@dataclass
class Run:
    optimization: Optimization
    """The first packet, or the refusal."""
    requested_model: str
    outcome: Outcome = Outcome.STOPPED
    attempts: list[Attempt] = field(default_factory=list)
    error: str | None = None

    @property
    def answer(self) -> str | None:
        """None unless an answer was accepted."""
        accepted = self.outcome in _ACCEPTED_AT.values()
        return self.attempts[-1].answer.text if accepted else None

    def tokens(self, baseline: Attempt | None = None) -> dict[str, int]:
        """Input tokens by stage. The net saving is against one call with the full context, and may be negative."""
        calls = [*self.attempts, baseline] if baseline else self.attempts
        source = self.optimization.source_tokens
        if calls:
            # The model's own count, with only the text that it never saw estimated.
            source += calls[-1].answer.input_tokens - calls[-1].packet.tokens
        spent = {stage.value: sum(c.answer.input_tokens for c in calls if c.stage is stage) for stage in Stage}
        unused = self.attempts if self.answer is None else self.attempts[:-1]
        discarded = sum(each.answer.output_tokens for each in unused)
        cost = sum(each.answer.input_tokens for each in self.attempts) + discarded
        replaced = source if self.answer is not None or spent[Stage.FALLBACK] else 0
        return {"source": source, **spent, "discarded_output": discarded, "net_saved": replaced - cost}

    def report(self, baseline: Attempt | None = None) -> dict[str, Any]:
        last = self.attempts[-1] if self.attempts else None
        attempts = [each.report() for each in self.attempts]
        for at, each in enumerate(self.attempts):
            if each.stage is Stage.EXPANSION:
                attempts[at]["added_chunks"] = sorted(each.packet.chunk_ids - self.attempts[at - 1].packet.chunk_ids)
        return {
            "outcome": self.outcome,
            "verdict": last.verification.verdict if last else Verdict.UNMEASURED,
            "error": self.error,
            "requested_model": self.requested_model,
            "resolved_model": last.answer.resolved_model if last else None,
            "optimization": self.optimization.summary(),
            "tokens": self.tokens(baseline),
            "attempts": attempts,
        }


def run(task: str, sources: Sequence[Source], budget_tokens: int, model: Model, policy: Policy | None = None) -> Run:
    """Answers a task from as little of its sources as gives an answer that passes the policy's checks."""
    return run_selector(selector_for(task, sources), budget_tokens, model, policy or Policy())


def run_selector(selector: ContextSelector, budget_tokens: int, model: Model, policy: Policy) -> Run:
    full = selector.full()
    budget_tokens = min(budget_tokens, policy.max_prompt_tokens or budget_tokens)
    result = Run(
        Optimization(selector.select(budget_tokens), budget_tokens, full.tokens, selector.records()), model.name
    )
    try:
        result.outcome = _ask_until_accepted(result, selector, full, model, policy)
    except ModelError as error:
        result.error = str(error)  # The calls already paid for stay on record.
    return result


def _packets(
    result: Run, selector: ContextSelector, full: ContextPrompt, policy: Policy
) -> Iterator[tuple[Stage, ContextPrompt]]:
    """What to send, smallest first. Each expansion follows from the attempt that has just failed."""
    packet = result.optimization.result
    if isinstance(packet, ContextPrompt):
        yield Stage.OPTIMIZED, packet
        if packet == full:
            return
        step = int(result.optimization.budget_tokens * _EXPANSION_SHARE)
        for _ in range(policy.max_expansions):
            wider = selector.widen(step, result.attempts[-1].wanted)
            # Sending everything is a fallback, whichever way it was reached.
            if wider == full or not policy.fits(wider.tokens):
                break
            if wider != packet:
                yield Stage.EXPANSION, wider
            packet = wider
    if policy.fallback and policy.fits(full.tokens):
        yield Stage.FALLBACK, full


def _ask_until_accepted(
    result: Run, selector: ContextSelector, full: ContextPrompt, model: Model, policy: Policy
) -> Outcome:
    calls = (
        ModelCall(stage, packet, model.ask(packet.text)) for stage, packet in _packets(result, selector, full, policy)
    )
    attempts = Attempts[Attempt](asks_left=policy.max_expansions + 2)  # With the first packet and the fallback.
    for tried in attempts.run(ask=lambda _: next(calls, None), check=lambda call: _check(call, policy)):
        result.attempts.append(tried.judged)
    last = attempts.best
    if last and attempts.next_step is NextStep.ACCEPT:
        return _ACCEPTED_AT[last.stage]
    return Outcome.FAILED if last and last.packet == full else Outcome.FULL_CONTEXT_REQUIRED
