"""Whether a loopback connection was opened by this account. Every account on a machine can reach loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

Address = tuple[str, int]

_LINUX_TABLE = Path("/proc/net/tcp")
_ESTABLISHED = "01"
_LSOF_S = 10


def _as_in_table(address: Address) -> str:
    host, port = address
    return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"


def _is_in_linux_table(client: Address, server: Address, account: int) -> bool:
    # A socket that its owner has closed is listed as root's, so only an established one counts.
    wanted = (_as_in_table(client), _as_in_table(server), _ESTABLISHED, str(account))
    for line in _LINUX_TABLE.read_text(encoding="ascii").splitlines()[1:]:
        _, local, remote, state, _, _, _, owner, *_ = line.split()
        if (local, remote, state, owner) == wanted:
            return True
    return False


def _is_listed_by_lsof(client: Address, server: Address, account: int) -> bool:
    command = ["lsof", "-nP", "-a", "-u", str(account), f"-iTCP:{server[1]}", "-Fn"]
    listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LSOF_S, check=False)
    return f"n{client[0]}:{client[1]}->{server[0]}:{server[1]}".encode() in listed.stdout.splitlines()


def is_from_this_account(client: Address, server: Address) -> bool:
    """False also where the system does not tell. It may take a moment, so call it off the event loop."""
    if sys.platform == "win32":
        return False
    is_listed = _is_in_linux_table if _LINUX_TABLE.exists() else _is_listed_by_lsof
    try:
        return is_listed(client, server, os.geteuid())
    except (OSError, subprocess.SubprocessError):
        return False


def can_tell_accounts(server: Address) -> bool:
    """Tried with a connection of our own."""
    with socket.create_connection(server) as own:
        return is_from_this_account(own.getsockname(), server)
