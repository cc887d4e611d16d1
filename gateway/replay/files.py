"""Which files to replay, and counting each request once however many files hold it.

A file that was named must be a conversation; one that was found may be anything.
"""

import gc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.errors import GatewayError, InputError
from gateway.replay.assumptions import Assumptions
from gateway.replay.outcome import Outcome, Replay, ReplayedRequest
from gateway.replay.run import Replayed, replay
from gateway.settings import Settings
from gateway.transcripts import log_times, logs_in, read_transcripts
from gateway.transcripts.opencode_storage import is_database

_MOST_WORKERS = 4  # Each takes about 100 MB.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


@dataclass(frozen=True, slots=True)
class _Skipped:
    reason: str


def conversation_files(paths: Sequence[Path]) -> dict[Path, float | None]:
    """Each file once, with when it last changed if it was found. With no path, the logs of the user's clients."""
    files: dict[Path, float | None] = {} if paths else dict(log_times())
    for path in paths:
        files |= logs_in(path) if path.is_dir() or is_database(path) else {path: None}
    if not files and paths:
        raise InputError(f"found no logs in {', '.join(map(str, paths))}")
    if not files:
        raise InputError("found no logs of Claude Code, Codex, opencode or pi; name a file or folder")
    once = {file.resolve(): file for file in files}
    # Codex and pi name a log by when it began, which puts a parent before its forks.
    return {file: files[file] for file in sorted(once.values(), key=lambda file: (file.name, file))}


def replay_files(
    files: Mapping[Path, float | None],
    named: Sequence[Path],
    settings: Settings,
    assumed: Assumptions,
    on_file_done: Callable[[], object] = lambda: None,
) -> Replay:
    since = assumed.since
    older = {file for file, changed in files.items() if since and changed is not None and changed < since}
    recent = [file for file in files if file not in older]
    tally = _Tally()
    for _ in older:
        on_file_done()
    for file, result in zip(recent, _replay_each(recent, settings, assumed), strict=True):
        if isinstance(result, _Skipped) and file in named:
            raise InputError(result.reason)
        tally.add(file, result)
        on_file_done()
    if tally.awaits_originals:  # A fork gives its copies new times, so only an older file can show that they are old.
        for result in _replay_each(sorted(older), settings, assumed):
            if not isinstance(result, _Skipped):
                tally.exclude(result)
    return tally.finish()


def _replay_each(
    files: Sequence[Path], settings: Settings, assumed: Assumptions
) -> Iterator[list[Replayed] | _Skipped]:
    replay_file = partial(_replay_file, settings=settings, assumed=assumed)
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(files))
    if workers <= 1:
        yield from map(replay_file, files)
        return
    pool = ProcessPoolExecutor(workers, initializer=_start_worker)
    try:
        yield from pool.map(replay_file, files)
    except BrokenProcessPool as error:
        raise GatewayError("a worker was ended, perhaps for lack of memory; replay fewer files at a time") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A conversation is many small objects that all stay alive, so looking for cycles among them is wasted time."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def _replay_file(file: Path, settings: Settings, assumed: Assumptions) -> list[Replayed] | _Skipped:
    try:
        transcripts = read_transcripts(file)
    except InputError as error:
        return _Skipped(str(error))
    if any(transcript.format == "text" for transcript in transcripts):
        return _Skipped(f"{file} is in a format that the gateway does not read as a conversation")
    if not any(transcript.requests for transcript in transcripts):
        faults = [notice for transcript in transcripts for notice in transcript.notices]
        return _Skipped("; ".join([f"{file} holds no reply of a model, so there is nothing to replay", *faults[:1]]))
    return [replay(transcript, settings, assumed) for transcript in transcripts]


class _Tally:
    """Gives each request to the first conversation that has its original, or failing that a copy."""

    def __init__(self) -> None:
        self._replay = Replay()
        self._counted: set[str] = set()
        self._outcomes: dict[Path, list[Outcome]] = {}
        self._copies: list[tuple[Outcome, list[ReplayedRequest]]] = []

    @property
    def awaits_originals(self) -> bool:
        return any(request.id not in self._counted for _, copies in self._copies for request in copies)

    def add(self, file: Path, conversations: Sequence[Replayed] | _Skipped) -> None:
        if isinstance(conversations, _Skipped):
            self._replay.skipped.append(conversations.reason)
            return
        self.exclude(conversations)
        for replayed in conversations:
            self._replay.notices += replayed.notices
            if replayed.requests:
                self._outcomes.setdefault(file, []).append(replayed.outcome)
            self._count(replayed.outcome, [request for request in replayed.requests if not request.maybe_copy])
            if copies := [each for each in replayed.requests if each.maybe_copy and each.id not in self._counted]:
                self._copies.append((replayed.outcome, copies))

    def exclude(self, conversations: Sequence[Replayed]) -> None:
        for replayed in conversations:
            self._counted.update(replayed.earlier_ids)

    def finish(self) -> Replay:
        for outcome, copies in self._copies:
            self._count(outcome, copies)
        for file, outcomes in self._outcomes.items():
            counted = [outcome for outcome in outcomes if outcome.figures.requests]
            self._replay.outcomes += counted
            if not counted:
                self._replay.skipped.append(f"{file}: all of its requests are in another file")
        return self._replay

    def _count(self, outcome: Outcome, requests: Sequence[ReplayedRequest]) -> None:
        for request in requests:
            if request.id not in self._counted:
                self._replay.add(outcome, request)
        self._counted.update(request.id for request in requests if request.id)
