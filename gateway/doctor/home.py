"""The home folder and its databases. Nothing is created by looking."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from archive.sql import Sql, StorageError
from cortex.settings.units import approximate_size
from gateway.doctor.finding import Finding, Level
from gateway.settings import Settings
from gateway.storage.databases import Databases, exists, file_size, probe
from gateway.storage.inventory import text_totals
from gateway.storage.sqlite import Sqlite

_LOW_DISK = 200 << 20
_PRIVATE_FILES = ("*.db*", "config.toml*", "dashboard.*", "setup.json")


def check_home(home: Path) -> Iterator[Finding]:
    nearest = next(folder for folder in (home.absolute(), *home.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        yield Finding("home", Level.PROBLEM, f"{nearest} is not a folder that you can write", "choose another --home")
        return
    yield Finding("home", Level.OK, str(home) if home.exists() else f"{home} will be made on first use")
    if (free := shutil.disk_usage(nearest).free) < _LOW_DISK:
        cure = "free some room; nothing is folded or recorded on a full disk"
        yield Finding("disk", Level.WARNING, f"only {approximate_size(free)} free", cure)
    if os.name == "posix" and home.exists():
        others_can_enter = home.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)
        private = [path for pattern in _PRIVATE_FILES for path in home.glob(pattern)] if others_can_enter else []
        if exposed := sorted(str(path) for path in private if path.stat().st_mode & 0o066):
            level = Level.PROBLEM if any("config.toml" not in Path(path).name for path in exposed) else Level.WARNING
            yield Finding("permissions", level, "other users can open its files", f"chmod 600 {shlex.join(exposed)}")
        else:
            yield Finding("permissions", Level.OK, "only you can read the data")


def check_database(name: str, sql: Sql) -> Finding:
    if not exists(sql):
        return Finding(name, Level.OK, "empty so far")
    try:
        probe(sql, name)
        if isinstance(sql, Sqlite) and (verdict := sql.query("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise StorageError(f"{sql.path}: {verdict}")
    except StorageError as error:
        local = "if it is locked, end the program that holds it; if damaged, move it aside and a new one is made"
        cure = local if isinstance(sql, Sqlite) else "check the server and the setting named database"
        return Finding(name, Level.PROBLEM, str(error), cure)
    size = file_size(sql)
    return Finding(name, Level.OK, "can be read and written" + (f", {approximate_size(size)}" if size else ""))


def check_quota(databases: Databases, settings: Settings) -> Iterator[Finding]:
    if exists(databases.archive) and (size := text_totals(databases.archive, None)["stored_bytes"]) > settings.quota:
        message = f"{approximate_size(size)} is over the quota of {approximate_size(settings.quota)}"
        yield Finding("archive", Level.WARNING, message, "gateway archive cleanup, or raise the setting named quota")
