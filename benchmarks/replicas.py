"""Two replicas on one PostgreSQL behind nginx, with the team profile's own nginx.conf, until interrupted.

GATEWAY_DATABASE=postgresql://... python -m benchmarks.replicas --upstream URL --port 8780
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.processes import GatewayProcess

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
_SITE = Path(__file__).parents[1] / "deploy" / "nginx.conf"
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def team(folder: Path, upstream: str, database: str, port: int) -> Iterator[None]:
    """nginx writes which replica took each request to `access.log` in the folder."""
    site = _SITE.read_text(encoding="utf-8").replace("listen 8780", f"listen 127.0.0.1:{port}")
    with ExitStack() as stack:
        for name in ("replica-1", "replica-2"):
            replica = stack.enter_context(GatewayProcess(folder / name, upstream, (), {"GATEWAY_DATABASE": database}))
            site = site.replace(f"{name}:8788", replica.url.removeprefix("http://"))
        paths = "".join(f"{name}_temp_path {name};" for name in _TEMPORARY)
        main = f"daemon off; master_process off; pid pid; events {{}} http {{ {paths} access_log off; {site} }}"
        (folder / "nginx.conf").write_text(main.replace("/dev/stdout", "access.log"), encoding="utf-8")
        nginx = stack.enter_context(subprocess.Popen([str(NGINX), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]))
        stack.callback(nginx.terminate)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", required=True)
    parser.add_argument("--port", type=int, default=8780)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    upstream, database = options.upstream.removesuffix("/v1"), os.environ["GATEWAY_DATABASE"]
    with tempfile.TemporaryDirectory() as folder, team(Path(folder), upstream, database, options.port):
        threading.Event().wait()


if __name__ == "__main__":
    main()
