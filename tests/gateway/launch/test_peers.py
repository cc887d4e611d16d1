import os
import shutil
import socket
import sys

import pytest

from gateway.launch import peers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows hides arguments from other accounts")


@pytest.mark.parametrize("through_lsof", [False, True])
def test_only_an_open_connection_of_this_account_counts(monkeypatch, tmp_path, through_lsof):
    if through_lsof:
        if not shutil.which("lsof"):
            pytest.skip("lsof is not installed")
        monkeypatch.setattr(peers, "_LINUX_TABLE", tmp_path / "none")
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as own:
        accepted, client = listener.accept()
        server = listener.getsockname()
        assert peers.is_from_this_account(client, server)
        with monkeypatch.context() as other:
            other.setattr(os, "geteuid", lambda: os.getuid() + 1)
            assert not peers.is_from_this_account(client, server)
        own.close()
        assert not peers.is_from_this_account(client, server)
        accepted.close()
