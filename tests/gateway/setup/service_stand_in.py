"""Stands in for systemctl and launchctl: runs the service's own file, with none of the caller's variables."""

import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

state = Path(sys.argv[0]).parent
words = [word for word in sys.argv[1:] if word != "--user"]
with (state / "calls").open("a", encoding="utf-8") as calls:
    print(words[0], file=calls)


def service():
    try:
        process = psutil.Process(int((state / "pid").read_text(encoding="utf-8")))
        return process if process.status() != psutil.STATUS_ZOMBIE else None
    except (OSError, psutil.Error):
        return None


def stop():
    if process := service():
        process.terminate()
        while service():
            psutil.wait_procs([process], timeout=0.05)
    (state / "pid").unlink(missing_ok=True)


def start(command, variables):
    if os.environ.get("SERVICE_BREAKS"):
        command = [*command, "--mode", "no-such-mode"]
    with (state / "log").open("ab") as log:
        environment = {"HOME": os.environ["HOME"]} | variables
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    (state / "pid").write_text(str(process.pid), encoding="utf-8")


def read_unit():
    lines = (Path.home() / ".config/systemd/user/cortexgate.service").read_text(encoding="utf-8").splitlines()
    settings = [line.partition("=") for line in lines]
    [command] = [shlex.split(value) for name, _, value in settings if name == "ExecStart"]
    return command, dict(shlex.split(value)[0].split("=", 1) for name, _, value in settings if name == "Environment")


match words[0]:
    case "restart":
        stop()
        start(*read_unit())
    case "bootstrap":
        agent = plistlib.loads(Path(words[2]).read_bytes())
        start(agent["ProgramArguments"], agent["EnvironmentVariables"])
    case "disable" | "bootout":
        stop()
    case "is-failed":
        sys.exit(1 if service() else 0)
    case "print":
        sys.exit(0 if service() else 113)
