import ctypes
import os
import socket
import struct
import sys
import warnings
from pathlib import Path

import pytest

from tests.real.desk import Desk
from tests.real.install import BIN, MODEL

_NEW_USERS, _NEW_NETWORK = 0x1000_0000, 0x4000_0000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def _leave_the_network():
    """Moves this thread, and all that it starts from now on, into a namespace that has only loopback."""
    import fcntl

    unshare, user, group = ctypes.CDLL(None).unshare, os.getuid(), os.getgid()
    if unshare(_NEW_NETWORK):
        if unshare(_NEW_USERS | _NEW_NETWORK):
            return False
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text, encoding="ascii")
    with socket.socket() as probe:
        fcntl.ioctl(probe, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    return True


@pytest.fixture(scope="session", autouse=True)
def installed_and_offline():
    if not (BIN.exists() and MODEL.exists()):
        pytest.fail("the real clients are not installed; run `python3 dev.py real`", pytrace=False)
    if not (sys.platform == "linux" and _leave_the_network()):
        warnings.warn("no network namespace is allowed here, so the clients can reach the network", stacklevel=1)


@pytest.fixture
def desk(tmp_path, home):
    return Desk(tmp_path, home)
