"""Time and memory of `gateway replay` on a large folder: python -m benchmarks.replay FOLDER [--megabytes N]

The logs in FOLDER are copied, unpacked, until they reach that size. Each copy has ids and long texts of its own, so
that replay can neither count it as a repeat nor reuse its work on an earlier copy.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from gateway.files import plain_suffix, unpacked
from gateway.transcripts import logs_in

_ID_OPENING = re.compile(rb"\b(?:msg_|ses_|[0-9a-f]{8}(?=-[0-9a-f]{4}-))")
_LONG_TEXT = re.compile(
    rb'("(?:text|content|output|thinking|arguments)": ?"(?=(?:[^"\\]|\\.){200})(?:[^"\\]++|\\.)*+)"'
)
_CREATED = re.compile(rb'("created": ?)(\d{13})')  # opencode's requests are known by this time.
_MARK_CHARS = 8
_SAMPLE_EVERY_S = 0.25


def distinct_copy(log: bytes, number: int) -> bytes:
    """Long texts end with the copy's number in spaces and tabs, which leaves JSON inside a text valid."""
    mark = f"{number:0{_MARK_CHARS}b}".replace("0", " ").replace("1", "\\t").encode()
    with_ids = _ID_OPENING.sub(lambda found: found[0] + b"%x" % number, log)
    with_times = _CREATED.sub(lambda found: b"%b%d" % (found[1], int(found[2]) + number), with_ids)
    return _LONG_TEXT.sub(lambda found: found[1] + mark + b'"', with_times)


def fill(folder: Path, originals: Path, megabytes: float) -> int:
    """Gives the bytes written. Every log is copied equally often."""
    logs = {}
    for number, path in enumerate(sorted(logs_in(originals))):
        with unpacked(path) as content:
            logs[f"{number}{plain_suffix(path)}"] = content.rest()
    if not any(logs.values()):
        sys.exit(f"{originals} holds no logs")
    copies = math.ceil(megabytes * 1e6 / sum(map(len, logs.values())))
    written = 0
    for number in range(copies):
        for name, log in logs.items():
            written += (folder / f"{number}-{name}").write_bytes(distinct_copy(log, number))
    return written


def _resident_bytes(process: psutil.Process) -> int:
    """Of a process and its workers. Pages that they share count for each, so this errs on the high side."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total


def measure(logs: Path, scratch: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")}
    environment["GATEWAY_HOME"] = str(scratch / "home")
    command = [sys.executable, "-m", "gateway", "replay", str(logs), "--json"]
    began, peak = time.perf_counter(), 0
    with (scratch / "replay.json").open("wb") as output:
        process = psutil.Popen(command, stdout=output, env=environment)
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process))
            time.sleep(_SAMPLE_EVERY_S)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    wall, cpu = time.perf_counter() - began, os.times().children_user + os.times().children_system
    found = json.loads((scratch / "replay.json").read_bytes())
    return (
        f"{found['requests']:,} requests in {len(found['conversations']):,} conversations: "
        f"{wall:.0f} s, {cpu:.0f} s of CPU on {os.cpu_count()} cores, {peak / 1e6:.0f} MB in all processes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=int, default=1_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        logs = Path(scratch, "logs")
        logs.mkdir()
        print(f"{fill(logs, options.folder, options.megabytes) / 1e6:,.0f} MB of logs", flush=True)
        print(measure(logs, Path(scratch)))


if __name__ == "__main__":
    main()
