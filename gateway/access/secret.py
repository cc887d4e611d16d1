"""The home's dashboard secret. Every account on a machine can reach loopback; only the home's owner can read this."""

import secrets
from pathlib import Path

from gateway.files import write_text

SECRET_FILE = "dashboard.secret"
_RANDOM_BYTES = 24


def read_secret(home: Path) -> str | None:
    """Read at each use, so that all workers agree, and deleting the file withdraws it at once."""
    try:
        secret = (home / SECRET_FILE).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError):
        return None
    return secret if len(secret) >= 2 * _RANDOM_BYTES else None


def ensure_secret(home: Path) -> str:
    """Makes one where there is none, or one too short to be safe."""
    if secret := read_secret(home):
        return secret
    secret = secrets.token_hex(_RANDOM_BYTES)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_text(home / SECRET_FILE, secret + "\n")
    return secret
