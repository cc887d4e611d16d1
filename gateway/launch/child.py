"""Run the client in the foreground, as a shell would."""

import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType

from gateway.errors import GatewayError

# A terminal sends these to the client too, and what they mean is the client's to decide.
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = ("SIGTERM", "SIGHUP")


class NotFound(GatewayError):
    exit_code = 127


class NotRunnable(GatewayError):
    exit_code = 126


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit code, or 128 plus the signal that ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def handle(number: int, _: FrameType | None) -> None:
        if child is None:
            early.append(number)
        elif signal.Signals(number).name in _PASSED_ON:
            child.send_signal(number)

    for name in (*_FROM_THE_KEYBOARD, *_PASSED_ON):
        # A handler is not inherited, while a signal that was ignored, as under nohup, stays so.
        if (known := getattr(signal, name, None)) and signal.getsignal(known) != signal.SIG_IGN:
            signal.signal(known, handle)
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise NotRunnable(f"{command[0]}: {error.strerror}") from error
    for number in early:
        child.send_signal(number)
    # A signal that lands on another thread does not end a blocking wait, and its handler would not run.
    while (code := child.poll()) is None:
        with suppress(subprocess.TimeoutExpired):
            child.wait(timeout=1)
    return 128 - code if code < 0 else code
