"""A throw-away PostgreSQL cluster on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

PASSWORD = "pw-4f9c1e7ab2d3"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return found


class Cluster:
    def __init__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        self._programs = Path(require(found, "PostgreSQL's server")).resolve().parent
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="postgres-")), free_port()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.name == "posix" and os.getuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD, encoding="utf-8")
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "-U", "gateway", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8")
        with (self.folder / "data" / "postgresql.conf").open("a", encoding="utf-8") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
            settings.write("fsync = off\n")
        self.start()

    def _run(self, program, *arguments):
        command, environment = [self._programs / program, "-D", "data", *arguments], os.environ | {"LC_ALL": "C"}
        subprocess.run(
            command, cwd=self.folder, user=self._user, env=environment, stdout=subprocess.DEVNULL, check=True
        )

    def start(self):
        self._run("pg_ctl", "--log", "log", "start")

    def stop(self):
        self._run("pg_ctl", "--mode", "fast", "stop")

    @property
    def pid(self):
        return int((self.folder / "data" / "postmaster.pid").read_text(encoding="utf-8").split()[0])

    def close(self):
        self._run("pg_ctl", "--mode", "immediate", "stop")
        shutil.rmtree(self.folder)

    def new_database(self):
        server, name = f"postgresql://gateway:{PASSWORD}@127.0.0.1:{self.port}", f"test_{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            # Earlier tests' connections would add up to the server's limit.
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'test_%'")
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
