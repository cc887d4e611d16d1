"""A command that is about to start, which a client's module edits to point it at the gateway."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.errors import InputError
from gateway.files import read_text, write_text
from gateway.launch.routes import Routes, upstream_at
from gateway.settings import UpstreamSettings

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
CHATGPT = "https://chatgpt.com/backend-api/codex"

# Linux limits one argument to 128 KiB, and Windows a whole command line to 32,767 characters.
_LONGEST_ARGUMENT_BYTES = 30_000


@dataclass
class Launch:
    program: Path
    arguments: list[str]
    environment: dict[str, str]
    routes: Routes
    scratch: Path
    """A private folder that is deleted after the run."""
    upstream: UpstreamSettings | None
    """Replaces the provider that the client starts with."""
    resume: str | None
    """The prompt that opens the conversation."""

    @property
    def client(self) -> str:
        return self.program.stem.lower()

    @property
    def options_end(self) -> int:
        return self.arguments.index("--") if "--" in self.arguments else len(self.arguments)

    def has(self, *names: str) -> bool:
        return any(argument in names for argument in self.arguments[: self.options_end])

    def _occurrences(self, names: Collection[str]) -> Iterator[tuple[slice, str]]:
        for at, argument in enumerate(self.arguments[: self.options_end]):
            name, equals, value = argument.partition("=")
            if argument in names and at + 1 < self.options_end:
                yield slice(at, at + 2), self.arguments[at + 1]
            elif equals and name in names:
                yield slice(at, at + 1), value
            elif argument[:2] in names and argument[2:]:
                yield slice(at, at + 1), argument[2:]

    def values(self, *names: str) -> list[str]:
        """Of an option, written as `--name value`, `--name=value` or `-nvalue`."""
        return [value for _, value in self._occurrences(names)]

    def value(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def take(self, *names: str) -> list[str]:
        """Remove an option, and give its values."""
        values = self.values(*names)
        for where, _ in reversed(list(self._occurrences(names))):
            del self.arguments[where]
        return values

    def add(self, *options: str) -> None:
        """After the user's own, so that these win."""
        self.arguments[self.options_end : self.options_end] = options

    def file(self, name: str, text: str) -> Path:
        write_text(self.scratch / name, text)
        return self.scratch / name

    def resume_argument(self) -> str:
        """The resume prompt where an argument can carry it. cmd.exe would run what it finds in a batch file's."""
        prompt = self.resume or ""
        fits = len(prompt.encode(errors="replace")) <= _LONGEST_ARGUMENT_BYTES and "\0" not in prompt
        if fits and self.program.suffix.lower() not in (".bat", ".cmd"):
            return prompt
        return f"Read the handover in {self.file('resume.md', prompt)} and go on with its work."

    def open_with_resume(self, switches: Collection[str], lists: Collection[str], commands: Collection[str]) -> None:
        """For a client that takes one prompt among its arguments. The user's own prompt follows the capsule's.

        `switches` are its options without a value, and `lists` those that take all values up to the next option.
        """
        option, prompt = "", self.resume_argument()
        for at, argument in enumerate(self.arguments):
            if at <= self.options_end and argument.startswith("-"):
                option = "" if argument in switches or argument == "--" or "=" in argument else argument
            elif option:
                option = option if option in lists else ""
            elif argument not in commands:
                self.arguments[at] = f"{prompt} {argument}"
                return
        self.arguments += [prompt] if "--" in self.arguments else ["--", prompt]

    def openai_url(self, own: object, origin: str) -> str:
        return self.routes.to(self.upstream or upstream_at(own, origin))

    def anthropic_url(self, own: object, origin: str) -> str:
        """Anthropic's SDKs take a URL without /v1 and add that themselves."""
        upstream = self.upstream or upstream_at(own, origin)
        root = upstream.url.removesuffix("/v1") if self.upstream else upstream.url
        return self.routes.to(upstream.model_copy(update={"url": f"{root}/v1"})).removesuffix("/v1")


def proxy_bypass(variables: Mapping[str, str], host: str) -> dict[str, str]:
    """The variables that keep a client from looking for the gateway through the user's HTTP proxy, if there is one."""
    has_proxy = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in variables)
    listed = variables.get("no_proxy") or variables.get("NO_PROXY") or ""
    if not has_proxy or listed == "*" or host in map(str.strip, listed.split(",")):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{listed},{host}" if listed else host)


def table(value: object, *keys: str) -> dict[str, Any]:
    """A nested table of a client's settings. Judging what is not one is left to the client."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def json_table(text: str, origin: object) -> dict[str, Any]:
    """Settings that cannot be read stop the run: a guess at the provider could send its key to another."""
    try:
        return table(json.loads(text.strip() or "{}"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: not JSON: {error}") from error


def json_file(path: Path) -> dict[str, Any]:
    return json_table(read_text(path), path) if path.is_file() else {}


def repository_root() -> Path:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
