"""`gateway capsule`: hand a conversation on to a fresh one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import (
    REFUSED_EXIT,
    AsJson,
    Home,
    with_model_options,
)
from gateway.cli.scope import known_caller
from gateway.errors import GatewayError, InputError

if TYPE_CHECKING:
    from capsule.pcsf.syntax import Entry, Fault, Pcsf
    from gateway.models import ModelChoice

TranscriptArgument = Annotated[
    Path | None, typer.Argument(help="A file, - for standard input, or a conversation id.", metavar="[TRANSCRIPT]")
]
Last = Annotated[bool, typer.Option("--last", help="Take this folder's latest conversation.")]
Goal = Annotated[str | None, typer.Option(help="What the new conversation is for. Default: the current task.")]
Mask = Annotated[bool, typer.Option(help="Mask secrets.")]
Compiled = Annotated[Path, typer.Argument(help="A capsule.json or its folder.")]
PcsfFile = Annotated[Path, typer.Argument(help="A PCSF file, or - for standard input.")]


@with_model_options
def compile_(
    transcript: TranscriptArgument = None,
    *,
    output: Annotated[Path, typer.Option(help="Folder for capsule.json and resume.md.", metavar="DIR")],
    budget: Annotated[int, typer.Option(min=1, help="Tokens for the whole of resume.md.", metavar="N")] = 3_000,
    goal: Goal = None,
    last: Last = False,
    mask: Mask = True,
    archive: Annotated[bool, typer.Option(help="Keep the conversation in the local archive, for recall.")] = True,
    caller: Annotated[
        str | None, typer.Option(help="The named access key that will recall.", metavar="NAME", callback=known_caller)
    ] = None,
    choice: "ModelChoice",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write a continuation capsule. Exits 3 if its mandatory records exceed the budget."""
    from capsule.continuation import Refusal, compile_capsule
    from gateway.files import write_text
    from gateway.offline import capsules

    capsule_file, resume_file = output / capsules.CAPSULE_FILE, output / capsules.RESUME_FILE
    if transcript and transcript.resolve() in (capsule_file.resolve(), resume_file.resolve()):
        raise InputError(f"{transcript} would be overwritten; choose another --output")
    asked = choice.optional(home)
    source, state = capsules.state_of(capsules.load_transcript(transcript, last, home), goal, mask, asked)
    result = compile_capsule(state, source, budget, asked.name if asked else None)
    if isinstance(result, Refusal):
        reason = f"its mandatory records need --budget {result.needed_tokens}, not {budget}"
        _report({"refused": True} | vars(result), f"CAPSULE REFUSED: {reason}. Nothing was written.", as_json)
        raise typer.Exit(REFUSED_EXIT)
    if archive:
        capsules.archive_sources(result, source, home, caller)
    write_text(capsule_file, result.to_json())
    write_text(resume_file, result.prompt)
    inspect(capsule_file, as_json)


def inspect(capsule: Compiled, as_json: AsJson = False) -> None:
    """Show what a continuation capsule holds and what it leaves out."""
    from collections import Counter

    from gateway.offline.capsules import read_capsule

    found = read_capsule(capsule)
    kinds = Counter(record.kind.value for record in found.records)
    statuses = Counter(record.status.value for record in found.records)
    lines = (
        f"{found.id}: about {found.tokens:,} of {found.budget_tokens:,} tokens, {found.source_messages:,} messages",
        "Records: " + ", ".join(f"{kind} {count}" for kind, count in kinds.items()),
        "Status: " + ", ".join(f"{status} {count}" for status, count in statuses.items()),
        f"Left out: {'; '.join(found.known_omissions) or 'no record'}",
        f"Secrets: {'masked' if found.secrets_masked else 'NOT MASKED'}",
        f"Behavioural equivalence: {found.behavioural_equivalence}",
    )
    counts = {"records": kinds, "statuses": statuses, "names": len(found.names), "estimated_tokens": found.tokens}
    _report(vars(found) | counts, "\n".join(lines), as_json)


def verify(
    capsule: Compiled,
    transcript: TranscriptArgument = None,
    last: Last = False,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Check a continuation capsule's every quotation and pointer against the transcript. Exits 1 on a fault."""
    from capsule import audit
    from gateway.offline.capsules import load_transcript, lost_texts_warning, read_capsule

    found, messages = read_capsule(capsule), load_transcript(transcript, last, home).messages
    faults, newer = audit.faults(found, messages), audit.newer_messages(found, messages)
    lines = [f"FAILED: {fault}" for fault in faults] or [f"VERIFIED: {len(found.records)} records match the transcript"]
    if newer > 0 and not faults:
        lines.append(f"The conversation has gone on by {newer} messages since.")
    if warning := lost_texts_warning(found.prompt, home):
        lines.append(warning)
    lines.append(f"Behavioural equivalence: {found.behavioural_equivalence}")
    data = {"verified": not faults, "faults": faults, "newer_messages": newer, "recallable": not warning}
    _report(data | {"behavioural_equivalence": found.behavioural_equivalence}, "\n".join(lines), as_json)
    raise typer.Exit(1 if faults else 0)


def diff(old: Compiled, new: Compiled, as_json: AsJson = False) -> None:
    """List the records that differ between two continuation capsules."""
    from capsule.audit import difference
    from capsule.passages import one_line
    from gateway.offline.capsules import read_capsule

    found = difference(read_capsule(old), read_capsule(new))
    lines = [f"- {each.kind}: {one_line(each.text)}" for each in found.removed]
    lines += [f"+ {each.kind}: {one_line(each.text)}" for each in found.added]
    lines += [f"~ {now.kind}: {one_line(now.text)} ({was.status} -> {now.status})" for was, now in found.changed]
    if found.names_added or found.names_removed:
        lines.append(f"Names: {len(found.names_added)} added, {len(found.names_removed)} removed")
    _report(found, "\n".join(lines) or "No record differs.", as_json)


@with_model_options
def create(
    transcript: TranscriptArgument = None,
    *,
    goal: Goal = None,
    last: Last = False,
    mask: Mask = True,
    choice: "ModelChoice",
    home: Home = None,
) -> None:
    """Print a stamped PCSF capsule of at most 1,200 characters."""
    from capsule.pcsf.create import create as create_pcsf
    from gateway.offline.capsules import load_transcript, state_of

    asked = choice.optional(home)
    _, state = state_of(load_transcript(transcript, last, home), goal, mask, asked)
    created, no_room = create_pcsf(state)
    _print_pcsf(created)
    omissions = list(state.notes)
    if no_room:
        omissions.insert(0, f"{no_room} more entries")
    if omissions:
        typer.echo(f"Left out: {'; '.join(omissions)}", err=True)


def validate(file: PcsfFile, as_json: AsJson = False) -> None:
    """Check a PCSF capsule against the grammar and its limits. Exits 1 with the line and rule of each error."""
    from capsule.pcsf import syntax
    from gateway.files import read_text

    saved = read_text(file)
    text = syntax.canonical(saved)
    _judge(syntax.validate(saved), len(text), f"VALID ({len(text)} characters)", as_json)


def check(file: PcsfFile, as_json: AsJson = False) -> None:
    """Check that a PCSF capsule is stamped and has not changed since. Exits 1 otherwise."""
    from capsule.pcsf import syntax
    from gateway.files import read_text

    saved = read_text(file)
    text = syntax.canonical(saved)
    _judge(syntax.check(saved), len(text), f"OK ({text.splitlines()[-1]})", as_json)


def stamp(file: PcsfFile) -> None:
    """Print a PCSF capsule with a fresh INTEGRITY line."""
    from capsule.pcsf import transform
    from gateway.offline.capsules import about

    with about(file, GatewayError):
        _print_pcsf(transform.stamp(_read_pcsf(file, "integrity", "length")))


def fit(
    file: PcsfFile,
    for_stamp: Annotated[bool, typer.Option("--for-stamp", help="Leave room for the INTEGRITY line.")] = False,
) -> None:
    """Print a PCSF capsule trimmed to its limits; what it dropped goes to standard error."""
    from capsule.pcsf import transform
    from gateway.offline.capsules import about

    with about(file, GatewayError):
        _print_pcsf(*transform.fit(_read_pcsf(file, "length", "cap"), for_stamp))


def stitch(old: PcsfFile, new: PcsfFile) -> None:
    """Print one stamped successor of two PCSF capsules; what it dropped goes to standard error."""
    from capsule.pcsf import transform
    from gateway.offline.capsules import about

    if old == new == Path("-"):
        raise InputError("only one of the two capsules can come from standard input")
    with about(new, GatewayError):
        _print_pcsf(*transform.stitch(_read_pcsf(old, "length", "cap"), _read_pcsf(new, "length", "cap")))


def resume(
    file: Annotated[Path, typer.Argument(help="A PCSF file, a capsule.json or its folder; - for standard input.")],
    home: Home = None,
) -> None:
    """Print the prompt that opens a fresh conversation with a capsule of either kind."""
    from gateway.offline.capsules import lost_texts_warning, resume_prompt

    prompt = resume_prompt(file)
    typer.echo(prompt, nl=False)
    if warning := lost_texts_warning(prompt, home):
        typer.echo(f"gateway: {warning}", err=True)


def _read_pcsf(file: Path, *allowed_faults: str) -> "Pcsf":
    from capsule.pcsf import syntax
    from gateway.files import read_text
    from gateway.offline.capsules import about

    with about(file, GatewayError):
        return syntax.parse(read_text(file), allowed_faults)


def _print_pcsf(printed: "Pcsf", dropped: Sequence["Entry"] = ()) -> None:
    typer.echo(str(printed), nl=False)
    for entry in dropped:
        typer.echo(f"dropped from L{entry.layer}: {entry}", err=True)


def _judge(faults: Sequence["Fault"], chars: int, success: str, as_json: bool) -> None:
    text = "\n".join(["INVALID", *map(str, faults)]) if faults else success
    _report({"valid": not faults, "chars": chars, "errors": faults}, text, as_json)
    raise typer.Exit(1 if faults else 0)


def _report(data: object, text: str, as_json: bool) -> None:
    import json

    import msgspec

    typer.echo(json.dumps(msgspec.to_builtins(data), indent=2) if as_json else text)


def register(app: typer.Typer) -> None:
    examples: dict[Callable[..., None], str] = {
        compile_: "compile session.jsonl --budget 3000 --output handover",
        inspect: "inspect handover",
        verify: "verify handover session.jsonl",
        diff: "diff monday tuesday",
        create: "create session.jsonl > state.pcsf",
        validate: "validate state.pcsf",
        stamp: "stamp edited.pcsf > state.pcsf",
        check: "check state.pcsf",
        fit: "fit --for-stamp long.pcsf > short.pcsf",
        stitch: "stitch old.pcsf new.pcsf > next.pcsf",
        resume: "resume handover",
    }
    group = typer.Typer(
        help="Hand a long conversation to a fresh one, in any tool.",
        epilog=f"Example: gateway capsule {examples[compile_]}",
        no_args_is_help=True,
    )
    for function, example in examples.items():
        group.command(example.split()[0], epilog=f"Example: gateway capsule {example}")(function)
    app.add_typer(group, name="capsule")
