"""Logs hold events, ids and counts: never content, credentials, or the text of an exception, which may hold either."""

import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Literal, NoReturn, TextIO

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

_LOGFMT = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])
_LEVELS = logging.getLevelNamesMapping()


class _Output:
    """Where lines go. Inside another program that is its `logging`, and the rest of its setup is left alone."""

    def __init__(self) -> None:
        self.is_own_process = False
        self.level = logging.DEBUG
        self.file: TextIO | None = None
        self.render: Processor = _LOGFMT

    def __call__(self, logger: object, method: str, event: EventDict) -> NoReturn:
        level = _LEVELS[method.upper()]
        if not self.is_own_process:
            logging.getLogger("cortexgate").log(level, "%s", self.render(logger, method, event))
        elif level >= self.level:
            file = self.file or sys.stderr
            with suppress(OSError, ValueError):  # A log on a full disk or a closed pipe fails no request.
                file.write(f"{self.render(logger, method, event)!s}\n")
                file.flush()
        raise structlog.DropEvent


_output = _Output()
log: FilteringBoundLogger = structlog.wrap_logger(
    structlog.ReturnLogger(),
    processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), _output],
    wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
)


def configure_logs(level: str, file: TextIO | None = None, log_format: Literal["logfmt", "json"] = "logfmt") -> None:
    """One line for each event, to the file or else to standard error."""
    _output.is_own_process = True
    _output.level = _LEVELS[level.upper()]
    _output.file = file
    _output.render = structlog.processors.JSONRenderer() if log_format == "json" else _LOGFMT
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


def describe(error: BaseException) -> str:
    """An exception's type and where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    if not frames:
        return type(error).__name__
    return f"{type(error).__name__} at {Path(frames[-1].filename).name}:{frames[-1].lineno}"


class _LibraryHandler(logging.Handler):
    """A library's message without its arguments or traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        message = str(record.msg).strip().partition("\n")[0]
        log.warning("library", logger=record.name, message=message, cause=describe(error) if error else None)
