"""Draft, check and repair against one model, within budgets. A step is one model call and the check of its answer.

A loop is a folder with copies of its inputs and one checkpoint that is replaced whole. A call is written down before
it is made, so a kill loses at most that call, and its prompt still counts against the budget.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from cortex.check.inspection import Assignment, Coverage, Inspection, coverage, inspect
from cortex.check.retry import Attempts, NextStep, Tried
from cortex.check.verdict import Verdict
from cortex.text.tokens import estimate_tokens
from cortex.think import program_for_proxy
from gateway.errors import GatewayError, InputError, ModelError
from gateway.files import read_bytes, read_text, write_text
from gateway.models import Answer, ModelChanged, ModelChoice
from gateway.offline.drafts import inspect_answer, load_assignment, prompt_to_repair, read_limited

_CHECKPOINT = "checkpoint.json"
_STOP_REQUEST = "stop"
_MIN_ANSWER_TOKENS = 64
_MAX_ANSWER_TOKENS = 16_000  # Providers refuse a limit above their model's own.


class LoopStatus(StrEnum):
    OPEN = "open"
    DONE = "done"
    OUT_OF_STEPS = "out of steps"
    OUT_OF_TOKENS = "out of tokens"
    MODEL_CHANGED = "model changed"
    STOPPED = "stopped"


class LoopStep(msgspec.Struct):
    number: int
    action: Literal["draft", "repair"]
    tokens: int
    tokens_estimated: bool
    resolved_model: str | None
    defects: int
    objection: str | None
    """Why the answer did not replace the best draft."""

    def __str__(self) -> str:
        outcome = f"rejected, as {self.objection}" if self.objection else f"kept; defects: {self.defects}"
        estimated = " (estimated)" if self.tokens_estimated else ""
        return f"step {self.number}, {self.action}: {self.tokens:,} tokens{estimated}; {outcome}"


class Checkpoint(msgspec.Struct):
    choice: ModelChoice
    working_folder: str
    max_steps: int
    max_tokens: int
    sources: int
    status: LoopStatus = LoopStatus.OPEN
    steps: list[LoopStep] = []
    unanswered_tokens: int = 0
    """Prompts of calls that were sent and whose answers never came."""
    best: str | None = None
    """The file of the best draft so far."""
    error: str | None = None
    """Why the last call halted the loop."""
    version: Literal[1] = 1

    @property
    def tokens(self) -> int:
        return self.unanswered_tokens + sum(step.tokens for step in self.steps)


class Loop:
    def __init__(self, home: Path, name: str | None) -> None:
        """Without a name, the loop that was started last."""
        folders = {path.parent.name: path.parent for path in sorted(home.resolve().glob(f"loops/*/{_CHECKPOINT}"))}
        if not folders or (name and name not in folders):
            raise InputError(f"there is no loop {name or 'yet'}; `gateway loop start` begins one")
        self.home, self.folder = home.resolve(), folders[name or max(folders)]
        self.state = self._load()
        contract, expected = self._file_if_given("contract.json"), self._file_if_given("expected.json")
        sources = [self.folder / f"source-{number}.txt" for number in range(self.state.sources)]
        self.assignment: Assignment = load_assignment(self.folder / "task.md", sources, contract, expected)

    @classmethod
    def create(
        cls,
        home: Path,
        assignment: Assignment,
        files: dict[str, Path | None],
        choice: ModelChoice,
        max_steps: int,
        max_tokens: int,
    ) -> "Loop":
        """`files` may give `draft.md`, `contract.json` and `expected.json`."""
        choice.required(home)
        texts = {name: read_limited(path) for name, path in files.items() if path} | {"task.md": assignment.task}
        texts |= {f"source-{number}.txt": source for number, source in enumerate(assignment.sources)}
        folder = home / "loops" / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True)
        for name, text in texts.items():
            write_text(folder / name, text)
        best = "draft.md" if "draft.md" in texts else None
        _save(folder, Checkpoint(choice, str(Path.cwd()), max_steps, max_tokens, len(assignment.sources), best=best))
        return cls(home, folder.name)

    def _file_if_given(self, name: str) -> Path | None:
        path = self.folder / name
        return path if path.exists() else None

    def _load(self) -> Checkpoint:
        try:
            return msgspec.json.decode(read_bytes(self.folder / _CHECKPOINT), type=Checkpoint)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.folder / _CHECKPOINT}: not a checkpoint that this version reads: {error}"
            ) from error

    @property
    def status(self) -> LoopStatus:
        asked_to_stop = self.state.status is LoopStatus.OPEN and (self.folder / _STOP_REQUEST).exists()
        return LoopStatus.STOPPED if asked_to_stop else self.state.status

    def stop(self) -> None:
        """A process that is running the loop finishes its step first."""
        (self.folder / _STOP_REQUEST).touch()

    def best(self) -> Inspection | None:
        return inspect(read_text(self.folder / self.state.best), self.assignment) if self.state.best else None

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """SQLite's lock works on every platform and ends with the process that holds it."""
        with closing(sqlite3.connect(self.folder / "lock", timeout=0)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                raise GatewayError(f"another process is running loop {self.folder.name}") from error
            self.state = self._load()
            yield

    def run(self, limit: int | None = None, model: str | None = None) -> Iterator[LoopStep]:
        """Takes up to `limit` steps, and yields each once it is on disk."""
        pinned = self.state.choice.required(self.home).name
        if model and model != pinned:
            raise ModelError(f"this loop runs on {pinned}, not {model}; start a new loop to change the model")
        with self._alone(), suppress(ModelChanged):  # The status reports it.
            attempts = Attempts(asks_left=self.state.max_steps - len(self.state.steps), best=self.best())
            for tried in islice(attempts.run(self._ask, self._check), limit):
                yield self._record(tried)
            if self.status is LoopStatus.OPEN:
                self.state.status = self._status_after(attempts)
                _save(self.folder, self.state)

    def _status_after(self, attempts: Attempts[Inspection]) -> LoopStatus:
        if attempts.next_step is NextStep.ACCEPT:
            return LoopStatus.DONE
        if attempts.next_step is NextStep.KEEP_BEST:
            return LoopStatus.OUT_OF_STEPS
        return LoopStatus.OPEN if self._can_afford(self._prompt(attempts.best)) else LoopStatus.OUT_OF_TOKENS

    def _can_afford(self, prompt: str) -> bool:
        return self.state.tokens + estimate_tokens(prompt) + _MIN_ANSWER_TOKENS <= self.state.max_tokens

    def _prompt(self, best: Inspection | None) -> str:
        return self._repair_prompt(best) if best else self._draft_prompt()

    def _draft_prompt(self) -> str:
        outline = None if self.assignment.contract else program_for_proxy(self.assignment.task)
        return "\n\n".join(filter(None, ["Do this task.", *self.assignment.sections(), outline]))

    def _repair_prompt(self, best: Inspection) -> str:
        prompt, steps = prompt_to_repair(self.assignment, best), self.state.steps
        if steps and steps[-1].objection:  # The same prompt again would probably get the same answer.
            return f"Attempt {steps[-1].number} was rejected, so try another way.\n\n{prompt}"
        return prompt

    def _ask(self, best: Inspection | None) -> Answer | None:
        """None if the loop has ended or cannot pay for the call."""
        prompt = self._prompt(best)
        if self.status is not LoopStatus.OPEN or not self._can_afford(prompt):
            return None
        state, size = self.state, estimate_tokens(prompt)
        state.unanswered_tokens += size
        _save(self.folder, state)
        files = state.choice.response_files
        choice = replace(state.choice, response_files=files[len(state.steps) :] or files[-1:])
        try:
            with chdir(state.working_folder):
                model = choice.required(self.home)
                answer = model.ask(prompt, min(state.max_tokens - state.tokens, _MAX_ANSWER_TOKENS))
        except (GatewayError, OSError) as error:
            # A call that failed at the model's end, or that another model answered, may still have been billed.
            if not isinstance(error, ModelError):
                state.unanswered_tokens -= size
            state.error = str(error)
            if isinstance(error, ModelChanged):
                state.status = LoopStatus.MODEL_CHANGED
            _save(self.folder, state)
            raise
        state.unanswered_tokens -= size
        state.error = None
        return answer

    def _check(self, answer: Answer) -> Inspection:
        inspection = inspect_answer(answer, self.assignment)
        earlier = next((step.resolved_model for step in self.state.steps if step.resolved_model), None)
        if earlier and answer.resolved_model not in (None, earlier):
            self.state.status = LoopStatus.MODEL_CHANGED
            return replace(inspection, unusable=f"{answer.resolved_model} answered in place of {earlier}")
        return inspection

    def _record(self, tried: Tried[Answer, Inspection]) -> LoopStep:
        state, answer = self.state, tried.answer
        step = LoopStep(
            number=len(state.steps) + 1,
            action="repair" if state.best else "draft",
            tokens=answer.input_tokens + answer.output_tokens,
            tokens_estimated=answer.tokens_estimated,
            resolved_model=answer.resolved_model,
            defects=len(tried.judged.flaws()),
            objection=tried.objection,
        )
        file_name = f"step-{step.number}.md"
        write_text(self.folder / file_name, answer.text)
        state.steps.append(step)
        if not tried.objection:
            state.best = file_name
        _save(self.folder, state)
        return step

    def report(self) -> dict[str, Any]:
        state, best = self.state, self.best()
        covered = coverage(self.assignment, best) if best else Coverage([], [])
        return {
            "id": self.folder.name,
            "status": self.status,
            "error": state.error,
            "model": state.choice.required(self.home).name,
            "steps_used": len(state.steps),
            "max_steps": state.max_steps,
            "tokens_used": state.tokens,
            "max_tokens": state.max_tokens,
            "tokens_estimated": bool(state.unanswered_tokens) or any(step.tokens_estimated for step in state.steps),
            "verdict": best.verification().verdict if best else Verdict.UNMEASURED,
            "defects": [str(flaw) for flaw in best.flaws()] if best else [],
            **asdict(covered),
            "draft": str(self.folder / state.best) if state.best else None,
            "steps": msgspec.to_builtins(state.steps),
        }


def _save(folder: Path, state: Checkpoint) -> None:
    write_text(folder / _CHECKPOINT, msgspec.json.format(msgspec.json.encode(state)).decode())
