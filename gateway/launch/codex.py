"""Codex. It takes a base URL from its config alone, which `-c` overrides for one process."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.errors import InputError
from gateway.files import read_text
from gateway.launch.base import CHATGPT, OPENAI, Launch, table
from gateway.launch.routes import upstream_at
from gateway.settings import UpstreamSettings, parse_config

SYSTEM_CONFIG = Path("/etc/codex/config.toml")
LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_SWITCHES = """
    --oss --search --json --ephemeral --trust --worktree --full-auto --yolo --approve-for-me --strict-config
    --skip-git-repo-check --ignore-user-config --ignore-rules --no-alt-screen --no-daemon
    --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust
"""


def _override(text: str) -> dict[str, Any]:
    """A value that is not TOML is a string."""
    with suppress(InputError):
        return parse_config(text, "-c")
    key, _, value = text.partition("=")
    layer: Any = value.strip().strip("\"'")
    for part in reversed(key.strip().split(".")):
        layer = {part: layer}
    return table(layer)


def config_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CODEX_HOME") or Path.home() / ".codex")


class Config:
    """Codex's settings. Later files beat earlier ones, a profile beats them, and an override beats all."""

    def __init__(self, paths: Sequence[Path], profile: str | None = None, overrides: Sequence[str] = ()) -> None:
        files = [parse_config(read_text(path), path) for path in paths if path.is_file()]
        self._layers = [*files, *map(_override, overrides)]
        # Older versions keep their profiles in the main file.
        profile = profile or self.get("profile")
        self._layers[len(files) : len(files)] = [table(layer, "profiles", profile) for layer in files]

    def get(self, *keys: str) -> str:
        values = (table(layer, *keys[:-1]).get(keys[-1]) for layer in reversed(self._layers))
        return str(next(filter(None, values), ""))


def _config_of(launch: Launch, overrides: Sequence[str]) -> Config:
    folder, profile = config_folder(launch.environment), launch.value("-p", "--profile")
    paths = [SYSTEM_CONFIG]
    if not launch.has("--ignore-user-config"):
        paths.append(folder / "config.toml")
        if profile:
            paths.append(folder / f"{profile}.config.toml")
    return Config(paths, profile, overrides)


def _by_login(headers: Mapping[bytes, bytes]) -> UpstreamSettings:
    """The login may sit in a keyring or change during the run, so each request tells which kind it is."""
    subscribed = b"chatgpt-account-id" in headers or headers.get(b"authorization", b"").startswith(b"Bearer eyJ")
    return UpstreamSettings(url=CHATGPT if subscribed else OPENAI)


def _url(launch: Launch, own: str, key: str) -> str:
    if launch.upstream or own:
        url = launch.openai_url(own, f"Codex's {key}")
    else:
        # Codex keeps its backend's features only behind a URL that ends as ChatGPT's does.
        url = launch.routes.to(upstream_at(CHATGPT, key), _by_login)
    return launch.routes.for_arguments(url)


def point(launch: Launch) -> None:
    overrides = launch.take("-c", "--config")
    config, environment = _config_of(launch, overrides), launch.environment
    provider = config.get("model_provider") or "openai"
    if launch.has("--oss") and not (provider := launch.value("--local-provider") or config.get("oss_provider")):
        raise InputError("give codex --oss a --local-provider, so that the gateway knows which server is meant")
    if provider in LOCAL_PORTS:
        port = environment.get("CODEX_OSS_PORT") or LOCAL_PORTS[provider]
        own = environment.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        environment["CODEX_OSS_BASE_URL"] = launch.openai_url(own, "CODEX_OSS_BASE_URL")
    elif provider == "openai":
        overrides.append(f"openai_base_url={_url(launch, config.get('openai_base_url'), 'openai_base_url')}")
    else:
        key = f"model_providers.{provider}.base_url"
        own = config.get("model_providers", provider, "base_url")
        if not (own or launch.upstream or config.get("model_providers", provider, "requires_openai_auth")):
            raise InputError(f"Codex's config has no {key}; set it, or give --upstream")
        url = _url(launch, own, key)
        # Codex splits a key at every dot, quoted or not.
        inline = f"model_providers={{{json.dumps(provider)}={{base_url={json.dumps(url)}}}}}"
        overrides.append(inline if "." in provider else f"{key}={url}")
    if launch.resume:
        launch.open_with_resume(_SWITCHES.split(), ("-i", "--image"), commands=("exec", "e"))
    # In one place, because those after a subcommand can replace those before it.
    launch.arguments[:0] = [word for override in overrides for word in ("-c", override)]
