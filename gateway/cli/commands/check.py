import json
from dataclasses import asdict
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
    from cortex.check.inspection import Assignment, Inspection
    from cortex.check.verify import Verification
    from gateway.models import ModelChoice

DraftFile = Annotated[Path, typer.Option("--draft", help="The answer to check; - for standard input.", metavar="FILE")]

_NO_REPAIR = "NO REPAIR NEEDED"


def register(app: typer.Typer) -> None:
    files = "--task task.md --draft draft.md"
    group = typer.Typer(
        help="Inspect, repair and verify a draft.",
        epilog=f"Example: gateway check inspect {files}",
        no_args_is_help=True,
    )
    group.command(epilog=f"Example: gateway check inspect {files}")(inspect)
    group.command(epilog=f"Example: gateway check repair {files} --model qwen3 --output fixed.md")(repair)
    group.command(epilog=f"Example: gateway check verify {files} --contract contract.json")(verify)
    app.add_typer(group, name="check")


def _inspected(
    task: Path, draft: Path, source: list[Path] | None, contract: Path | None, expected: Path | None
) -> "tuple[Assignment, Inspection]":
    from cortex.check import inspection
    from gateway.offline.drafts import load_assignment, read_limited

    assignment = load_assignment(task, source, contract, expected)
    return assignment, inspection.inspect(read_limited(draft), assignment)


def _repaired_path(draft: Path) -> Path:
    if str(draft) == "-":
        return Path("repaired.md")
    return draft.with_stem(f"{draft.stem}.repaired")


def _print_defects(assignment: "Assignment", inspection: "Inspection", as_json: bool) -> None:
    from cortex.check.inspection import coverage
    from gateway.offline.drafts import defects_of

    flaws, covered = inspection.flaws(), coverage(assignment, inspection)
    status = "REPAIR NEEDED" if flaws else _NO_REPAIR
    if as_json:
        typer.echo(json.dumps({"status": status, "defects": defects_of(inspection), **asdict(covered)}, indent=2))
    else:
        typer.echo("\n".join([status, *(f"{flaw}\n  skill: {flaw.skill}" for flaw in flaws), str(covered)]))


def _print_findings(verification: "Verification") -> None:
    """By bucket, the verdict's first."""
    for bucket in dict.fromkeys([verification.verdict, *(finding.bucket for finding in verification.findings)]):
        typer.echo(bucket)
        for finding in verification.findings:
            if finding.bucket is bucket:
                place = f" (line {finding.line})" if finding.line else ""
                typer.echo(f"  {finding.name}: {finding.detail}{place}")


def inspect(
    task: TaskFile,
    draft: DraftFile,
    contract: ContractFile = None,
    expected: ExpectedFile = None,
    source: SourceFiles = None,
    as_json: AsJson = False,
) -> None:
    """List a draft's defects, each with its evidence and position."""
    assignment, inspection = _inspected(task, draft, source, contract, expected)
    _print_defects(assignment, inspection, as_json)


@with_model_options
def repair(
    task: TaskFile,
    draft: DraftFile,
    contract: ContractFile = None,
    expected: ExpectedFile = None,
    source: SourceFiles = None,
    output: Annotated[
        Path | None,
        typer.Option(help="For the model's repair. Default: NAME.repaired.EXT by the draft.", metavar="FILE"),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing output.")] = False,
    *,
    choice: "ModelChoice",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Print a repair prompt, or have a model repair the draft into a new file.

    With a model, exits 1 unless the new file has no defects."""
    from cortex.check.inspection import coverage
    from gateway.errors import InputError
    from gateway.offline import drafts

    repairer = choice.optional(home)
    if output and not repairer:
        raise InputError("--output needs a model: give --model, --command or --response-file")
    assignment, before = _inspected(task, draft, source, contract, expected)
    if not before.flaws():
        _print_defects(assignment, before, as_json)
    elif repairer is None:
        prompt = drafts.prompt_to_repair(assignment, before)
        packet = {"status": "NOT APPLIED", "defects": drafts.defects_of(before), "prompt": prompt}
        label = "NOT APPLIED: this is a prompt for a model, and nothing has been changed."
        typer.echo(json.dumps(packet, indent=2) if as_json else f"{label}\n\n{prompt}")
    else:
        output = output or _repaired_path(draft)
        inputs = [path for path in (task, draft, contract, expected, *(source or ())) if path]
        drafts.claim_output(output, inputs, force)
        after, report = drafts.repair(assignment, before, repairer, output)
        lines = [
            f"{report['status']}: {report['objection']}" if report["objection"] else report["status"],
            *map(str, after.flaws()),
            f"Verdict: {report['verdict']}",
            str(coverage(assignment, after)),
            f"Wrote {output} and {drafts.sidecar_of(output)}",
        ]
        typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines))
        raise typer.Exit(0 if report["status"] == "REPAIRED" else 1)


@with_model_options
def verify(
    task: TaskFile,
    draft: DraftFile,
    contract: ContractFile = None,
    expected: ExpectedFile = None,
    source: SourceFiles = None,
    *,
    choice: "ModelChoice",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Give a draft a verdict, and say what it rests on. Exits 1 on FAILED.

    Name a model to add its opinion."""
    from cortex.check.inspection import coverage, read_review, review_prompt

    judge = choice.optional(home)
    assignment, inspection = _inspected(task, draft, source, contract, expected)
    verification = inspection.verification()
    if judge and not verification.failed:
        opinion = read_review(judge.ask(review_prompt(assignment, inspection.text)).text, judge.name)
        verification = inspection.verification(opinion)
    covered = coverage(assignment, inspection)
    if as_json:
        keys = ("bucket", "name", "detail", "line")
        findings = [{key: getattr(finding, key) for key in keys} for finding in verification.findings]
        typer.echo(json.dumps({"verdict": verification.verdict, "findings": findings, **asdict(covered)}, indent=2))
    else:
        _print_findings(verification)
        typer.echo(str(covered))
    raise typer.Exit(1 if verification.failed else 0)
