"""Addresses that sign the home's owner in. They hold the secret, so they go only to a terminal or a private file."""

import html
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from urllib.parse import urlencode

from gateway.access.secret import ensure_secret
from gateway.files import write_text

OPENER_FILE = "dashboard.html"


def _signing_in(home: Path, origin: str) -> str:
    return f"{origin}/dashboard/sign-in?{urlencode({'secret': ensure_secret(home)})}"


def address_for(stream: TextIO, home: Path, origin: str) -> str:
    """The dashboard's address as it may be written to this stream. A pipe or a file may be a log that others read."""
    if stream.isatty():
        with suppress(OSError):  # A full disk must not stop a gateway.
            return _signing_in(home, origin)
    return f"{origin}/dashboard/"


def open_in_browser(home: Path, origin: str) -> None:
    """Through a file, because every account can read the arguments of the browser's process."""
    address, opener = html.escape(_signing_in(home, origin)), home / OPENER_FILE
    write_text(
        opener,
        f'<!doctype html><title>Cortexgate</title><meta http-equiv="refresh" content="0;url={address}">\n'
        f'<a href="{address}">Open the dashboard</a>\n',
    )
    # Some browsers return only when they are closed.
    threading.Thread(target=webbrowser.open, args=(opener.absolute().as_uri(),), daemon=True).start()
