"""The `gateway` command."""

import io
import sys


def main() -> None:
    # Output is UTF-8 whatever the locale, so that recalled text and JSON stay exact.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    from gateway.cli.app import run_app

    run_app()
