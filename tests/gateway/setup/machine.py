"""What setup needs of a machine, in a scratch folder. No test reaches the real service manager."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def service_manager_in(folder, name="systemctl"):
    """Put `folder` first on the PATH. The service is ended afterwards."""
    folder.mkdir(exist_ok=True)
    source = Path(__file__).with_name("service_stand_in.py").read_text(encoding="utf-8")
    (folder / name).write_text(f"#!{sys.executable}\n{source}", encoding="utf-8")
    (folder / name).chmod(0o700)
    try:
        yield
    finally:
        subprocess.run([folder / name, "disable"], check=True)
