"""The files around a draft: its assignment, and a repair with the record of where it came from."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from archive.pointer import sha256
from cortex.check.inspection import Assignment, Inspection, coverage, inspect, repair_prompt
from cortex.check.retry import Attempts
from gateway.contracts import load_contract, load_expected
from gateway.errors import InputError
from gateway.files import read_text, write_text
from gateway.models import Answer, Model
from gateway.skills.catalog import shipped

MAX_CHARS = 10_000_000


def read_limited(path: Path) -> str:
    if len(text := read_text(path)) > MAX_CHARS:
        raise InputError(f"{path}: longer than the limit of {MAX_CHARS:,} characters")
    return text


def load_assignment(
    task: Path, sources: Sequence[Path] | None, contract: Path | None, expected: Path | None
) -> Assignment:
    if not (text := read_limited(task)).strip():
        raise InputError(f"{task}: the task is empty")
    return Assignment(
        text,
        tuple(map(read_limited, sources or ())),
        load_contract(contract) if contract else None,
        load_expected(expected) if expected else None,
    )


def prompt_to_repair(assignment: Assignment, inspection: Inspection) -> str:
    return repair_prompt(assignment, inspection, {name: skill.body for name, skill in shipped().items()})


def defects_of(inspection: Inspection) -> list[dict[str, Any]]:
    return [asdict(flaw) for flaw in inspection.flaws()]


def inspect_answer(answer: Answer, assignment: Assignment) -> Inspection:
    inspection = inspect(answer.text, assignment)
    return replace(inspection, unusable="it was cut off by the output limit") if answer.cut_off else inspection


def sidecar_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.provenance.json")


def claim_output(output: Path, inputs: Sequence[Path], force: bool) -> None:
    """Refuses before the model is paid."""
    if not output.name or output.is_dir():
        raise InputError(f"{output}: is a folder; --output names a file")
    for path in (output, sidecar_of(output)):
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise InputError(f"{path} is an input, and is never overwritten; choose another --output")
        if path.exists() and not force:
            raise InputError(f"{path} exists; give --force or another --output")
    output.parent.mkdir(parents=True, exist_ok=True)


def _status(after: Inspection, objection: str | None) -> str:
    if objection:
        return "REPAIR REJECTED"
    return "PARTLY REPAIRED" if after.flaws() else "REPAIRED"


def repair(assignment: Assignment, before: Inspection, model: Model, output: Path) -> tuple[Inspection, dict[str, Any]]:
    """Asks once to repair a draft that has defects. The answer is written whatever it is worth."""
    prompt = prompt_to_repair(assignment, before)
    attempts = Attempts(asks_left=1, best=before)
    [tried] = attempts.run(ask=lambda _: model.ask(prompt), check=lambda answer: inspect_answer(answer, assignment))
    answer, after = tried.answer, tried.judged
    texts = {"task": assignment.task, "draft": before.text, "prompt": prompt, "output": answer.text}
    provenance: dict[str, Any] = {
        "status": _status(after, tried.objection),
        "objection": tried.objection,
        "verdict": after.verification().verdict,
        "output": str(output),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        **{key: value for key, value in asdict(answer).items() if key != "text"},
        "skills": sorted({flaw.skill for flaw in before.flaws()}),
        "sha256": {name: sha256(text).hex() for name, text in texts.items()},
        "defects_before": defects_of(before),
        "defects_after": defects_of(after),
        **asdict(coverage(assignment, after)),
    }
    write_text(output, answer.text)
    write_text(sidecar_of(output), json.dumps(provenance, indent=2) + "\n")
    return after, provenance
