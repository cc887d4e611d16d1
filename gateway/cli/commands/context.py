"""`gateway context`: fit a context to a task, offline."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import (
    REFUSED_EXIT,
    AsJson,
    ContractFile,
    ExpectedFile,
    Home,
    with_model_options,
)

if TYPE_CHECKING:
    from gateway.context import Optimization, Policy, Run
    from gateway.models import ModelChoice

TaskFile = Annotated[Path | None, typer.Option("--task", help="The task; - for standard input.", metavar="FILE")]
Question = Annotated[str | None, typer.Option(help="The task itself, in place of --task.", metavar="TEXT")]
Context = Annotated[list[Path], typer.Option(help="A file, folder or conversation. More may follow.", metavar="PATH")]
MoreContext = Annotated[list[Path] | None, typer.Argument(help="More context.", metavar="[PATH]...")]
Budget = Annotated[int, typer.Option(min=1, help="Tokens for the whole prompt, task included.", metavar="N")]
Output = Annotated[Path, typer.Option(help="Folder for the results.", metavar="DIR")]
Expansions = Annotated[int, typer.Option(min=0, max=20, help="Rounds of expansion before the fallback.", metavar="N")]
Fallback = Annotated[bool, typer.Option(help="Send the full context when selections fail or are refused.")]
MaxPrompt = Annotated[int | None, typer.Option(min=1, help="Never send a larger prompt than this.", metavar="N")]


def optimize(
    *,
    task: TaskFile = None,
    question: Question = None,
    context: Context,
    budget: Budget,
    output: Output,
    more: MoreContext = None,
    as_json: AsJson = False,
) -> None:
    """Write the selection that a task needs, and a manifest with a reason for every chunk. Exits 3 on a refusal."""
    gc.disable()  # Nearly all that is built lives until the command ends, so looking for garbage only costs time.
    from gateway import context as api
    from gateway.context import output as out

    paths = [*context, *(more or ())]
    out.protect_inputs(output, [out.PACKET, out.MANIFEST], [task, *paths])
    result = api.optimize(_task_text(task, question), api.read_sources(paths, skipped_folder=output), budget)
    out.save(output, out.files_of(result))
    gc.freeze()  # Python looks once more as it exits.
    _report_refusal(result, as_json)
    summary = result.summary()
    if as_json:
        typer.echo(out.as_json(summary), nl=False)
    if isinstance(result.result, api.Refused):
        raise typer.Exit(REFUSED_EXIT)
    if not as_json:
        typer.echo(f"{output / out.PACKET}: {result.result.tokens:,} of {result.source_tokens:,} tokens (estimated)")
        for disposition, count in summary["dispositions"].items():
            typer.echo(f"{count:>8,}  {disposition}")


@with_model_options
def run(
    *,
    task: TaskFile = None,
    question: Question = None,
    context: Context,
    budget: Budget,
    output: Output,
    more: MoreContext = None,
    contract: ContractFile = None,
    expected: ExpectedFile = None,
    max_expansions: Expansions = 2,
    fallback: Fallback = True,
    max_prompt_tokens: MaxPrompt = None,
    choice: "ModelChoice",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Ask a model with the selection, verify its answer, expand, and fall back to the full context."""
    from gateway import context as api
    from gateway.context import output as out
    from gateway.errors import ModelError

    paths = [*context, *(more or ())]
    chosen = choice.required(home)
    policy = _policy(contract, expected, max_expansions, fallback, max_prompt_tokens)
    inputs = [task, *paths, contract, expected, *map(Path, choice.response_files)]
    out.protect_inputs(output, [out.PACKET, out.MANIFEST, out.RESPONSE, out.RUN], inputs)
    result = api.run(_task_text(task, question), api.read_sources(paths, skipped_folder=output), budget, chosen, policy)
    report = out.as_json(result.report())
    out.save(output, out.files_of(result.optimization) | {out.RESPONSE: result.answer, out.RUN: report})
    _report_refusal(result.optimization, as_json)
    typer.echo(report if as_json else _describe(result, result.tokens()), nl=False)
    if result.error:
        raise ModelError(result.error)
    if result.answer is None:
        raise typer.Exit(REFUSED_EXIT if result.outcome is api.Outcome.FULL_CONTEXT_REQUIRED else 1)
    if not as_json:
        typer.echo(f"Answer: {output / out.RESPONSE}")


@with_model_options
def evaluate(
    *,
    task: TaskFile = None,
    question: Question = None,
    context: Context,
    budgets: Annotated[str, typer.Option(help="Budgets to compare, such as 2000,4000.", metavar="A,B")],
    output: Output,
    more: MoreContext = None,
    contract: ContractFile = None,
    expected: ExpectedFile = None,
    max_expansions: Expansions = 2,
    fallback: Fallback = True,
    choice: "ModelChoice",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Pair a run on the full context with an optimised run at each budget, and give a verdict."""
    from gateway import context as api
    from gateway.context import output as out
    from gateway.errors import ModelError

    sizes = _budget_sizes(budgets)
    paths = [*context, *(more or ())]
    chosen = choice.required(home)
    policy = _policy(contract, expected, max_expansions, fallback, None)
    out.protect_inputs(output, [out.EVALUATION], [task, *paths, contract, expected, *map(Path, choice.response_files)])
    result = api.evaluate(
        _task_text(task, question), api.read_sources(paths, skipped_folder=output), sizes, chosen, policy
    )
    report = out.as_json(result.report())
    out.save(output, {out.EVALUATION: report})
    if as_json:
        typer.echo(report, nl=False)
    else:
        typer.echo(f"Full context: {result.baseline.verification.verdict}")
        for each in result.runs:
            typer.echo(f"\nBudget {each.optimization.budget_tokens:,}: {result.compare(each)}")
            _report_refusal(each.optimization, as_json)
            typer.echo(_describe(each, each.tokens(result.baseline)), nl=False)
        typer.echo(f"\nVerdict: {result.verdict}")
    if error := result.runs[-1].error:
        raise ModelError(error)
    if result.verdict in (api.Comparison.REGRESSED, api.Comparison.BOTH_FAILED):
        raise typer.Exit(1)


def _budget_sizes(budgets: str) -> list[int]:
    from gateway.errors import InputError

    sizes = [each.strip() for each in budgets.split(",")]
    if not all(each.isdecimal() and len(each) < 10 and not each.startswith("0") for each in sizes):
        raise InputError(f"--budgets takes positive whole numbers separated by commas, such as 2000,4000: {budgets!r}")
    return list(map(int, sizes))


def _task_text(task: Path | None, question: str | None) -> str:
    from gateway.errors import InputError
    from gateway.files import read_text

    if task and question is None:
        return read_text(task)
    if question is not None and not task:
        return question
    raise InputError("give either --task FILE or --question TEXT")


def _policy(
    contract: Path | None, expected: Path | None, max_expansions: int, fallback: bool, max_prompt_tokens: int | None
) -> "Policy":
    from gateway.context import Policy
    from gateway.contracts import load_contract, load_expected

    required = load_contract(contract) if contract else None
    expectation = load_expected(expected) if expected else None
    return Policy(required, expectation, max_expansions, fallback, max_prompt_tokens)


def _report_refusal(optimization: "Optimization", as_json: bool) -> None:
    if reason := optimization.summary()["refusal"]:
        typer.echo(f"OPTIMIZATION REFUSED: {reason}. The full context is required.", err=as_json)


def _describe(result: "Run", tokens: dict[str, int]) -> str:
    lines = []
    for attempt in result.attempts:
        lines.append(f"{attempt.stage}: {attempt.verification.verdict}")
        lines += [f"  {finding.name}: {finding.detail}" for finding in attempt.verification.failures]
    resolved = result.attempts[-1].answer.resolved_model if result.attempts else None
    reported = result.attempts and not any(attempt.answer.tokens_estimated for attempt in result.attempts)
    counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in tokens.items())
    lines += [
        f"Outcome: {result.outcome}",
        f"Model: {result.requested_model} requested, {resolved or 'none'} reported",
        f"Tokens ({'calls as reported, unsent text estimated' if reported else 'estimated'}): {counts}",
    ]
    return "\n".join(lines) + "\n"


def register(app: typer.Typer) -> None:
    files = "--task task.md --context notes.md chat.jsonl --output out"
    group = typer.Typer(
        help="Fit a context to a task: select, run and evaluate.",
        epilog=f"Example: gateway context optimize {files} --budget 4000",
        no_args_is_help=True,
    )
    for command, rest in (
        (optimize, "--budget 4000"),
        (run, "--budget 4000 --model qwen3 --contract contract.json"),
        (evaluate, "--budgets 2000,4000 --model qwen3 --expected expected.json"),
    ):
        group.command(epilog=f"Example: gateway context {command.__name__} {files} {rest}")(command)
    app.add_typer(group, name="context")
