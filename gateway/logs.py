"""Logs hold events, ids and counts: never content, credentials, or the text of an exception, which may hold either."""

import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Literal, TextIO

import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class _Lines:
    """A log on a full disk or a closed pipe loses lines, and fails no request."""

    def __init__(self, file: TextIO | None) -> None:
        self._file = file

    def _write(self, line: str) -> None:
        file = self._file or sys.stderr
        with suppress(OSError, ValueError):
            file.write(line + "\n")
            file.flush()

    debug = info = warning = error = _write


def configure_logs(level: str, file: TextIO | None = None, log_format: Literal["logfmt", "json"] = "logfmt") -> None:
    """One line for each event, to the file or else to standard error."""
    logfmt = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer() if log_format == "json" else logfmt,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: _Lines(file),
    )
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
