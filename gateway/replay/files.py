"""Which files to replay. One that was named must be a conversation; one that was found may be anything."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cortex.model.conversation import Role
from gateway.errors import InputError
from gateway.replay.outcome import Outcome
from gateway.replay.run import Assumptions, Billed, replay
from gateway.settings import Settings
from gateway.transcripts import find_logs, read_transcripts

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")


@dataclass(frozen=True, slots=True)
class Skipped:
    reason: str


def _found_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.name.lower().removesuffix(".gz").endswith(_SUFFIXES))
    return sorted(path for path in found if path.is_file())


def conversation_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once. With no path, the logs of the user's clients."""
    files = (
        [file for path in paths for file in (_found_in(path) if path.is_dir() else [path])] if paths else find_logs()
    )
    if not files:
        place = f"in {', '.join(map(str, paths))}" if paths else "of Claude Code, Codex or pi; name a file or folder"
        raise InputError(f"found no logs {place}")
    return list({file.resolve(): file for file in files}.values())


def replay_files(
    files: Iterable[Path], named: Sequence[Path], settings: Settings, assumed: Assumptions
) -> Iterator[Outcome | Skipped]:
    billed: Billed = set()
    for file in files:
        try:
            transcripts = list(read_transcripts(file))
            if not any(message.role is Role.ASSISTANT for each in transcripts for message in each.messages):
                raise InputError(f"{file} holds no reply of a model, so there is nothing to replay")
            outcomes = [replay(transcript, settings, assumed, billed) for transcript in transcripts]
        except InputError as error:
            if file in named:
                raise
            yield Skipped(str(error))
        else:
            new: list[Outcome | Skipped] = [outcome for outcome in outcomes if outcome.requests]
            yield from new or [Skipped(f"{file}: all of its requests are in another file")]
