"""aider. Its .env files beat the environment, and `--set-env` and `--openai-api-base` beat those."""

import io
import json
import os
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from gateway.errors import InputError
from gateway.files import read_text
from gateway.launch.base import ANTHROPIC, OPENAI, Launch, repository_root, table
from gateway.launch.routes import upstream_at

# By LiteLLM's name for a provider: the variables that it reads, in order, and its default.
_PROVIDERS = {
    "openai": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI),
    "anthropic": (("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), ANTHROPIC),
    "openrouter": (("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1"),
    "deepseek": (("DEEPSEEK_API_BASE",), "https://api.deepseek.com/beta"),
}
_ALIASES = dict.fromkeys(("claude", "sonnet", "opus", "haiku"), "anthropic") | {"r1": "deepseek"}


def _yaml(text: str, origin: object) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{origin}: not YAML: {' '.join(str(error).split())}") from error


def _files(name: str, given: str | None) -> list[Path]:
    """From the weakest to the strongest."""
    paths = [folder / name for folder in (Path.home(), repository_root(), Path.cwd())]
    if given:
        paths.append(Path(given))
    return [path for path in paths if path.is_file()]


class _Options:
    def __init__(self, launch: Launch) -> None:
        self._launch, self.variables = launch, dict(launch.environment)
        self._config: dict[str, Any] = {}
        for path in _files(".aider.conf.yml", launch.value("-c", "--config")):
            self._config |= table(_yaml(read_text(path), path))
        for path in _files(".env", self.last("env-file")):
            values = dotenv_values(stream=io.StringIO(read_text(path)))
            self.variables |= {name: value for name, value in values.items() if value is not None}

    def all(self, name: str) -> list[str]:
        variable = "AIDER_" + name.upper().replace("-", "_")
        text = self.variables.get(variable, "")
        value = self._launch.values(f"--{name}") or (_yaml(text, variable) if text.startswith("[") else text)
        value = value or self._config.get(name) or []
        return list(map(str, value)) if isinstance(value, list) else [str(value)]

    def last(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)


def _starting_provider(model: str) -> str:
    first = model.replace("-", "/").partition("/")[0]
    names_provider = first in _PROVIDERS or "/" in model
    provider = _ALIASES.get(first) or (first if names_provider else "openai")
    if provider not in _PROVIDERS:
        raise InputError(f"--upstream cannot replace aider's provider {provider}; name the model as openai/NAME")
    return provider


def point(launch: Launch) -> None:
    options = _Options(launch)
    assigned = options.all("set-env")
    variables = options.variables | {it.partition("=")[0].strip(): it.partition("=")[2].strip() for it in assigned}
    if base := options.last("openai-api-base"):
        variables["OPENAI_API_BASE"] = base
    replaced = _starting_provider(options.last("model") or "") if launch.upstream else None
    urls: dict[str, str] = {}
    for provider, (names, default) in _PROVIDERS.items():
        own = next(filter(None, map(variables.get, names)), default)
        upstream = launch.upstream if launch.upstream and provider == replaced else upstream_at(own, names[0])
        if provider == "anthropic":
            root = upstream.url.removesuffix("/messages").removesuffix("/v1")
            url = launch.routes.to(upstream.model_copy(update={"url": f"{root}/v1"})).removesuffix("/v1")
        else:
            url = launch.routes.to(upstream)
        urls |= dict.fromkeys(names, url)
    if launch.values("--set-env"):
        launch.add(*(f"--set-env={name}={launch.routes.for_arguments(url)}" for name, url in urls.items()))
    else:
        # The option would hide the config's own assignments, and would show their secrets if it repeated them.
        ours = [f"{name}={url}" for name, url in urls.items()]
        launch.environment["AIDER_SET_ENV"] = json.dumps([*assigned, *ours])
    if base:
        launch.add(f"--openai-api-base={launch.routes.for_arguments(urls['OPENAI_API_BASE'])}")
    if launch.resume:
        # Its only way to open with a message also ends the chat, so the capsule is a file that the chat has read.
        read = [] if launch.values("--read") else options.all("read")
        launch.add(*(f"--read={path}" for path in (*read, os.fspath(launch.file("resume.md", launch.resume)))))
