"""A model for the offline commands: an upstream in any wire format, a command, or saved answers."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from archive.pointer import encode
from cortex.model.prompt import Stop, Usage
from cortex.text.tokens import estimate_tokens
from gateway.errors import InputError, ModelError
from gateway.files import as_text, read_text

_ALIAS_ENDING = re.compile(r"[-@:](\d{4}-\d{2}-\d{2}|\d{8}|\d{4}|latest)$")


class ModelChanged(ModelError):
    """Another model answered. Unlike an outage, this is not cured by asking again."""


@dataclass(frozen=True)
class Answer:
    text: str
    requested_model: str
    resolved_model: str | None
    """None where the model does not say who it is."""
    input_tokens: int
    output_tokens: int
    tokens_estimated: bool
    cut_off: bool = False


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def ask(self, prompt: str, max_tokens: int | None = None) -> Answer:
        """Raises ModelError if the call fails, and ModelChanged if another model answers."""


def same_model(requested: str, resolved: str) -> bool:
    """A dated snapshot of the requested model is that model; another snapshot than the one requested is not."""
    requested, resolved = (name.lower().rpartition("/")[2] for name in (requested, resolved))
    return requested.removesuffix("-latest").removesuffix(":latest") in (resolved, _ALIAS_ENDING.sub("", resolved))


def _unmetered(name: str, prompt: str, text: str) -> Answer:
    return Answer(text, name, None, estimate_tokens(prompt), estimate_tokens(text), tokens_estimated=True)


@dataclass
class CommandModel:
    name: str
    command: str

    def ask(self, prompt: str, max_tokens: int | None = None) -> Answer:
        # The user typed this command line; the prompt reaches it only as data.
        done = subprocess.run(self.command, shell=True, input=encode(prompt), capture_output=True, check=False)
        if done.returncode:
            detail = done.stderr.decode("utf-8", "replace").strip()[-300:]
            raise ModelError(f"the model command exited with {done.returncode}: {detail}")
        return _unmetered(self.name, prompt, as_text(done.stdout, "the model command's output"))


@dataclass
class SavedModel:
    name: str
    files: list[Path]

    def ask(self, prompt: str, max_tokens: int | None = None) -> Answer:
        """Each file answers one call, and the last answers all that follow."""
        return _unmetered(self.name, prompt, read_text(self.files.pop(0) if self.files[1:] else self.files[0]))


@dataclass
class UpstreamModel:
    name: str
    upstream: str | None
    wire_format: str
    home: Path | None

    def ask(self, prompt: str, max_tokens: int | None = None) -> Answer:
        from gateway.upstream.question import ask_upstream

        reply = ask_upstream(self.name, prompt, max_tokens, self.upstream, self.wire_format, self.home)
        if reply.model and not same_model(self.name, reply.model):
            raise ModelChanged(f"asked for {self.name}, but {reply.model} answered; stopping rather than swap models")
        usage = reply.usage or Usage(estimate_tokens(prompt), output=estimate_tokens(reply.text))
        return Answer(
            text=reply.text,
            requested_model=self.name,
            resolved_model=reply.model or None,
            input_tokens=usage.input,
            output_tokens=usage.output,
            tokens_estimated=reply.usage is None,
            cut_off=reply.stop is Stop.LENGTH,
        )


@dataclass(frozen=True)
class ModelChoice:
    """What the options of a command say about its model."""

    model: str | None
    upstream: str | None
    wire_format: str
    command: str | None
    response_files: list[str]

    def optional(self, home: Path | None) -> Model | None:
        if sum(map(bool, (self.upstream, self.command, self.response_files))) > 1:
            raise InputError("give only one of --upstream, --command and --response-file")
        if self.command:
            return CommandModel(self.model or "command", self.command)
        if self.response_files:
            return SavedModel(self.model or "response-file", list(map(Path, self.response_files)))
        if self.upstream and not self.model:
            raise InputError("--upstream needs --model")
        return UpstreamModel(self.model, self.upstream, self.wire_format, home) if self.model else None

    def required(self, home: Path | None) -> Model:
        if (model := self.optional(home)) is None:
            raise InputError("name a model with --model, --command or --response-file")
        return model
