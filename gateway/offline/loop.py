"""Draft, check and repair against one model, within budgets. A step is one model call and the check of its answer.

A loop is a folder with copies of its inputs and one checkpoint that is replaced whole. A call is written down before
it is made, so a kill loses at most that call, and its prompt still counts against the budget.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

import msgspec

from cortex.check.inspection import Assignment, Inspection, inspect
from cortex.check.verdict import Verdict
from cortex.text.tokens import estimate_tokens
from cortex.think import program_for_proxy
from gateway.errors import GatewayError, InputError, ModelError
from gateway.files import read_bytes, read_text, write_text
from gateway.models import Answer, ModelChanged, ModelChoice
from gateway.offline.drafts import load_assignment, objection_to, prompt_to_repair, read_limited

_CHECKPOINT = "checkpoint.json"
_STOP_REQUEST = "stop"
_MIN_ANSWER_TOKENS = 64
_MAX_ANSWER_TOKENS = 16_000  # Providers refuse a limit above their model's own.


class Status(StrEnum):
    OPEN = "open"
    DONE = "done"
    OUT_OF_STEPS = "out of steps"
    OUT_OF_TOKENS = "out of tokens"
    MODEL_CHANGED = "model changed"
    STOPPED = "stopped"


class Step(msgspec.Struct):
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
        estimated = " (estimated)" * self.tokens_estimated
        return f"step {self.number}, {self.action}: {self.tokens:,} tokens{estimated}; {outcome}"


class Checkpoint(msgspec.Struct):
    choice: ModelChoice
    working_folder: str
    max_steps: int
    max_tokens: int
    sources: int
    status: Status = Status.OPEN
    steps: list[Step] = []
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
        contract, expected = (
            path if path.exists() else None for path in map(self.folder.joinpath, ("contract.json", "expected.json"))
        )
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

    def _load(self) -> Checkpoint:
        try:
            return msgspec.json.decode(read_bytes(self.folder / _CHECKPOINT), type=Checkpoint)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.folder / _CHECKPOINT}: not a checkpoint that this version reads: {error}"
            ) from error

    @property
    def status(self) -> Status:
        asked_to_stop = self.state.status is Status.OPEN and (self.folder / _STOP_REQUEST).exists()
        return Status.STOPPED if asked_to_stop else self.state.status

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

    def run(self, limit: int | None = None, model: str | None = None) -> Iterator[Step]:
        """Takes up to `limit` steps, and yields each once it is on disk."""
        pinned = self.state.choice.required(self.home).name
        if model and model != pinned:
            raise ModelError(f"this loop runs on {pinned}, not {model}; start a new loop to change the model")
        with self._alone(), suppress(ModelChanged):  # The status reports it.
            last = None if limit is None else len(self.state.steps) + limit
            while (prompt := self._next_prompt()) and len(self.state.steps) != last:
                yield self._step(prompt)

    def _next_prompt(self) -> str | None:
        """None once the loop has ended, which is then on record."""
        if self.status is not Status.OPEN:
            return None
        state, best = self.state, self.best()
        if best and not best.flaws():
            state.status = Status.DONE
        elif len(state.steps) >= state.max_steps:
            state.status = Status.OUT_OF_STEPS
        else:
            prompt = self._repair_prompt(best) if best else self._draft_prompt()
            if state.tokens + estimate_tokens(prompt) + _MIN_ANSWER_TOKENS <= state.max_tokens:
                return prompt
            state.status = Status.OUT_OF_TOKENS
        _save(self.folder, state)
        return None

    def _draft_prompt(self) -> str:
        outline = None if self.assignment.contract else program_for_proxy(self.assignment.task)
        return "\n\n".join(filter(None, ["Do this task.", *self.assignment.sections(), outline]))

    def _repair_prompt(self, best: Inspection) -> str:
        # The same prompt again would probably get the same answer.
        rejected = [step for step in self.state.steps[-1:] if step.objection]
        notes = [f"Attempt {step.number} was rejected, so try another way." for step in rejected]
        return "\n\n".join([*notes, prompt_to_repair(self.assignment, best)])

    def _ask(self, prompt: str) -> Answer:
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
            state.unanswered_tokens -= 0 if isinstance(error, ModelError) else size
            state.error = str(error)
            if isinstance(error, ModelChanged):
                state.status = Status.MODEL_CHANGED
            _save(self.folder, state)
            raise
        state.unanswered_tokens, state.error = state.unanswered_tokens - size, None
        return answer

    def _step(self, prompt: str) -> Step:
        state, before = self.state, self.best()
        answer = self._ask(prompt)
        after = inspect(answer.text, self.assignment)
        objection = objection_to(answer, after, before)
        earlier = next((step.resolved_model for step in state.steps if step.resolved_model), None)
        if earlier and answer.resolved_model not in (None, earlier):
            state.status, objection = Status.MODEL_CHANGED, f"{answer.resolved_model} answered in place of {earlier}"
        number, tokens = len(state.steps) + 1, answer.input_tokens + answer.output_tokens
        action: Literal["draft", "repair"] = "repair" if before else "draft"
        step = Step(
            number, action, tokens, answer.tokens_estimated, answer.resolved_model, len(after.flaws()), objection
        )
        write_text(self.folder / f"step-{number}.md", answer.text)
        state.steps.append(step)
        state.best = state.best if objection else f"step-{number}.md"
        _save(self.folder, state)
        return step

    def report(self) -> dict[str, Any]:
        state, best = self.state, self.best()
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
            "draft": str(self.folder / state.best) if state.best else None,
            "steps": msgspec.to_builtins(state.steps),
        }


def _save(folder: Path, state: Checkpoint) -> None:
    write_text(folder / _CHECKPOINT, msgspec.json.format(msgspec.json.encode(state)).decode())
