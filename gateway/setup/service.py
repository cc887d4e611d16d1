"""The user service that runs `gateway serve` from login on: a systemd unit or a launchd agent."""

import os
import plistlib
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from gateway.errors import GatewayError
from gateway.settings import Settings, variable_for, variable_values

_UNIT = "cortexgate.service"
_LABEL = "cortexgate"
# Streams in flight finish before the gateway stops.
_STOP_S = 600
_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")

_UNIT_TEXT = """\
# Written by gateway setup. Put changes of your own in a drop-in: systemctl --user edit cortexgate
[Unit]
Description=Cortexgate

[Service]
ExecStart={command}
{variables}EnvironmentFile=-%E/cortexgate.env
Restart=always
RestartSec=2
# A wrong setting does not mend itself.
RestartPreventExitStatus=2
# Streams in flight finish first.
KillMode=mixed
TimeoutStopSec={stop_s}
UMask=0077
NoNewPrivileges=true

[Install]
WantedBy=default.target
"""


def own_command(name: str, home: Path) -> list[str]:
    """A gateway command that works whatever the PATH is. -P keeps a project's own `gateway` from being imported."""
    return [sys.executable, "-P", "-m", "gateway", name, "--home", str(home)]


def needed_variables(settings: Settings) -> dict[str, str]:
    """A service does not see the shell's variables, so it is given those that `gateway serve` would read here."""
    names = [
        *_NETWORK_VARIABLES,
        *map(str.lower, _NETWORK_VARIABLES),
        *map(variable_for, variable_values()),
        *(upstream.key_env for upstream in settings.all_upstreams().values() if upstream.key_env),
    ]
    return {name: os.environ[name] for name in names if os.environ.get(name)}


class Manager(Protocol):
    path: Path
    """Of the service's file."""
    log_hint: str

    def file_text(self, command: Sequence[str], variables: Mapping[str, str]) -> str: ...

    def start(self) -> None:
        """Start it afresh from its file, now and at every login."""

    def has_failed(self) -> bool: ...

    def stop(self) -> None:
        """Now and for good. Its file is still there."""

    def forget(self) -> None:
        """Its file is gone."""


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def _order(*command: str) -> None:
    done = _ask(*command)
    if done.returncode:
        raise GatewayError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def _unit_word(text: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "%": "%%"}
    return f'"{text.translate(str.maketrans(escapes))}"'


class Systemd:
    log_hint = "journalctl --user -u cortexgate"

    def __init__(self) -> None:
        self.path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", _UNIT)

    def file_text(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        program, *arguments = command
        # Variables are expanded in the arguments, and nowhere else.
        words = [program, *(argument.replace("$", "$$") for argument in arguments)]
        lines = [f"Environment={_unit_word(f'{name}={value}')}\n" for name, value in variables.items()]
        return _UNIT_TEXT.format(command=" ".join(map(_unit_word, words)), variables="".join(lines), stop_s=_STOP_S)

    def start(self) -> None:
        _order("systemctl", "--user", "daemon-reload")
        _order("systemctl", "--user", "enable", _UNIT)
        _order("systemctl", "--user", "restart", _UNIT)

    def has_failed(self) -> bool:
        return _ask("systemctl", "--user", "is-failed", _UNIT).returncode == 0

    def stop(self) -> None:
        _order("systemctl", "--user", "disable", "--now", _UNIT)

    def forget(self) -> None:
        _ask("systemctl", "--user", "daemon-reload")
        _ask("systemctl", "--user", "reset-failed", _UNIT)


class Launchd:
    def __init__(self, home: Path) -> None:
        self.path = Path.home() / "Library/LaunchAgents" / f"{_LABEL}.plist"
        self.log_hint = str(home / "service.log")
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{_LABEL}"

    def file_text(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        agent = {
            "Label": _LABEL,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(variables),
            "RunAtLoad": True,
            "KeepAlive": True,
            "ExitTimeOut": _STOP_S,
            # Otherwise launchd throttles its processor time and I/O, while a person waits for it.
            "ProcessType": "Interactive",
            "Umask": 0o077,
            "StandardOutPath": self.log_hint,
            "StandardErrorPath": self.log_hint,
        }
        return plistlib.dumps(agent).decode()

    def start(self) -> None:
        self.stop()
        _order("launchctl", "bootstrap", self._domain, str(self.path))

    def has_failed(self) -> bool:
        """launchd never gives up on an agent that is kept alive."""
        return False

    def stop(self) -> None:
        _ask("launchctl", "bootout", self._target)
        # That may return while the agent is still ending, and it cannot be loaded again until it has.
        deadline = time.monotonic() + _STOP_S
        while _ask("launchctl", "print", self._target).returncode == 0:
            if time.monotonic() > deadline:
                raise GatewayError(f"`launchctl bootout {self._target}` did not stop the service")
            time.sleep(0.2)

    def forget(self) -> None:
        """launchd keeps nothing of an agent that is not loaded."""


def service_manager(home: Path) -> Manager | None:
    if shutil.which("launchctl"):
        return Launchd(home)
    return Systemd() if shutil.which("systemctl") else None
