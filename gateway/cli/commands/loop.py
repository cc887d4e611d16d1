import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import (
    AsJson,
    ContractFile,
    ExpectedFile,
    Home,
    SourceFiles,
    TaskFile,
    with_model_options,
)

if TYPE_CHECKING:
    from gateway.models import ModelChoice
    from gateway.offline.loop import Loop

LoopId = Annotated[str | None, typer.Argument(help="Default: the loop that was started last.", metavar="[ID]")]
SameModel = Annotated[
    str | None, typer.Option("--model", help="Refuse unless the loop runs on this model.", metavar="ID")
]


def register(app: typer.Typer) -> None:
    example = "Example: gateway loop start --task task.md --contract contract.json --model qwen3"
    group = typer.Typer(
        help="Draft, check and repair with a model, within budgets.", epilog=example, no_args_is_help=True
    )
    group.command(epilog=example)(start)
    for command in (step, status, resume, stop):
        group.command(epilog=f"Example: gateway loop {command.__name__}")(command)
    app.add_typer(group, name="loop")


def _open(home: Path | None, name: str | None) -> "Loop":
    from gateway.offline.loop import Loop
    from gateway.settings import find_home

    return Loop(find_home(home), name)


def _show(loop: "Loop", as_json: bool) -> None:
    from cortex.check.inspection import Coverage

    report = loop.report()
    estimated = " (estimated)" if report["tokens_estimated"] else ""
    lines = [f"Loop {report['id']} on {report['model']}: {report['status']}"]
    if report["error"]:
        lines.append(f"Halted: {report['error']}")
    lines += [
        f"Steps: {report['steps_used']} of {report['max_steps']}",
        f"Tokens: {report['tokens_used']:,} of {report['max_tokens']:,}{estimated}",
        f"Verdict: {report['verdict']}",
        *report["defects"],
        f"Draft: {report['draft'] or 'none yet'}",
    ]
    if report["draft"]:
        lines.append(str(Coverage(report["checked"], report["not_checked"])))
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines))


def _run(loop: "Loop", limit: int | None, model: str | None, as_json: bool) -> None:
    from gateway.offline.loop import LoopStatus

    for taken in loop.run(limit, model):
        typer.echo(str(taken), err=True)
    _show(loop, as_json)
    raise typer.Exit(0 if loop.status in (LoopStatus.OPEN, LoopStatus.DONE) else 1)


@with_model_options
def start(
    task: TaskFile,
    draft: Annotated[Path | None, typer.Option(help="Begin from this draft.", metavar="FILE")] = None,
    contract: ContractFile = None,
    expected: ExpectedFile = None,
    source: SourceFiles = None,
    max_steps: Annotated[int, typer.Option(min=1, max=1_000, help="Most model calls.")] = 4,
    max_tokens: Annotated[
        int, typer.Option(min=1, max=10**9, help="Most tokens, in and out, over all calls.")
    ] = 50_000,
    paused: Annotated[bool, typer.Option("--paused", help="Call nothing until `step` or `resume`.")] = False,
    *,
    choice: "ModelChoice",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Start a loop and run it to its end. Exits 1 if it ends with defects."""
    from gateway.offline.drafts import load_assignment
    from gateway.offline.loop import Loop
    from gateway.settings import find_home

    files = {"draft.md": draft, "contract.json": contract, "expected.json": expected}
    loop = Loop.create(
        find_home(home), load_assignment(task, source, contract, expected), files, choice, max_steps, max_tokens
    )
    typer.echo(f"Started loop {loop.folder.name}: at most {max_steps} steps and {max_tokens:,} tokens.", err=True)
    _run(loop, limit=0 if paused else None, model=None, as_json=as_json)


def step(name: LoopId = None, model: SameModel = None, home: Home = None, as_json: AsJson = False) -> None:
    """Make one model call and check its answer."""
    _run(_open(home, name), 1, model, as_json)


def resume(name: LoopId = None, model: SameModel = None, home: Home = None, as_json: AsJson = False) -> None:
    """Run on from the last checkpoint to the end."""
    _run(_open(home, name), None, model, as_json)


def status(name: LoopId = None, home: Home = None, as_json: AsJson = False) -> None:
    """Show a loop's budgets, verdict and best draft."""
    _show(_open(home, name), as_json)


def stop(name: LoopId = None, home: Home = None, as_json: AsJson = False) -> None:
    """End a loop after the call in progress, and keep its best draft."""
    loop = _open(home, name)
    loop.stop()
    _show(loop, as_json)
