"""Start a gateway, run one command against it, and say what that saved."""

import logging
import os
import secrets
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from archive.sql import StorageError
from gateway.addresses import checked_base_url
from gateway.errors import InputError
from gateway.launch import aider, claude, codex, opencode, other, pi
from gateway.launch.base import Launch, proxy_bypass
from gateway.launch.child import NotFound, run_child
from gateway.launch.closing import Ending, closing_lines
from gateway.launch.registry import Run, registered
from gateway.launch.routes import Routes
from gateway.launch.standing import Standing
from gateway.logs import configure_logs
from gateway.runtime.app import App
from gateway.runtime.server import running
from gateway.runtime.services import Services
from gateway.settings import Settings, UpstreamSettings, find_home, load_settings
from gateway.upstream.prices import published

LOG_FILE = "run.log"

_CLIENTS: dict[str, Callable[[Launch], None]] = {
    "aider": aider.point,
    "claude": claude.point,
    "codex": codex.point,
    "opencode": opencode.point,
    "pi": pi.point,
}
_KEY_VARIABLE = "CORTEXGATE_RUN_KEY"
_LOOPBACK = "127.0.0.1"


def _chosen_upstream(given: str, settings: Settings) -> UpstreamSettings:
    """A configured key goes only to the URL that it was configured for."""
    if given in settings.upstreams:
        return settings.upstreams[given]
    try:
        url = checked_base_url(given)
    except ValueError as error:
        raise InputError(f"--upstream: {error}") from None
    return next((known for known in settings.all_upstreams().values() if known.url == url), UpstreamSettings(url=url))


def _routes(home: Path, mode: str | None, standing: Standing) -> tuple[Services, Routes]:
    """The home's settings, except for where to listen, who may call and what the upstreams are."""
    key = os.environ[_KEY_VARIABLE] = secrets.token_hex(16)
    services = Services(home, {"mode": mode, "host": _LOOPBACK, "access_key_env": _KEY_VARIABLE}, is_private=True)
    return services, Routes(App(services), key, standing)


def _find(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise NotFound(f"{name}: command not found")
    return Path(found).absolute()


def check_can_resume(name: str) -> None:
    """Raises unless the command is an installed client that can be opened with a capsule."""
    if Path(name).stem.lower() not in _CLIENTS:
        raise InputError(f"a conversation cannot be handed to {name}; choose one of {', '.join(_CLIENTS)}")
    _find(name)


def _own_options(home: Path, mode: str | None, upstream: str | None) -> list[str]:
    """Those that make another run like this one."""
    options = {"--home": None if home == find_home() else str(home), "--mode": mode, "--upstream": upstream}
    return [word for name, value in options.items() if value for word in (name, value)]


def run(command: Sequence[str], home: Path, mode: str | None, upstream: str | None, resume: str | None) -> int:
    """Gives the command's exit code. `resume` is a prompt to open its conversation with."""
    settings, environment, began = load_settings(home, {"mode": mode}), dict(os.environ), time.time()
    chosen = None if upstream is None else _chosen_upstream(upstream, settings)
    if resume and settings.mode == "observe":
        _say("In observe mode the capsule's pointers cannot be recalled; add --mode intervene for that.")
    program, standing = _find(command[0]), Standing(settings, mode, needs_this_home=bool(resume))
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / LOG_FILE).open("a", encoding="utf-8") as log, tempfile.TemporaryDirectory(prefix="gateway-") as folder:
        configure_logs(settings.log_level, log, settings.log_format)
        logging.captureWarnings(capture=True)
        services, routes = _routes(home, mode, standing)
        with running(routes) as routes.origin:
            launch = Launch(
                program, list(command[1:]), environment, routes, scratch=Path(folder), upstream=chosen, resume=resume
            )
            _CLIENTS.get(launch.client, other.point)(launch)
            launch.environment |= proxy_bypass(launch.environment, _LOOPBACK)
            # The price table loads while the client starts.
            threading.Thread(target=published, args=("gpt-4o",), daemon=True).start()
            with registered(home, Run(os.getpid(), program.name, str(Path.cwd()), settings.mode, began)):
                code = run_child([str(program), *launch.arguments], launch.environment)
    as_given = replace(launch, arguments=list(command[1:]))
    ending = Ending(command[0], as_given, _own_options(home, mode, upstream), began, standing.used)
    try:
        _say(*closing_lines(services.databases.ledger, ending))
    except StorageError as error:
        _say(f"What this run saved is not known: {error}")
    return code


def _say(*lines: str) -> None:
    print(*(f"gateway: {line}" for line in lines), sep="\n", file=sys.stderr)
