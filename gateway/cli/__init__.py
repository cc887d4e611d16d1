"""The `gateway` command."""

import io
import sys
from pathlib import Path


def main() -> None:
    # Output is UTF-8 whatever the locale, so that recalled text and JSON stay exact.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    # Loading the commands takes several times as long as a status line may.
    match sys.argv[1:]:
        case ["statusline"]:
            _print_status_line(None)
        case ["statusline", "--home", home]:
            _print_status_line(Path(home))
        case _:
            from gateway.cli.app import run_app

            run_app()


def _print_status_line(home: Path | None) -> None:
    from gateway.statusline import print_status_line

    sys.exit(print_status_line(home))
