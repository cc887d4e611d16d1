"""Set up a private environment with the locked dependencies, then run one task in it.

python3 dev.py demo            the demo
python3 dev.py test [ARGS]     the tests; ARGS go to pytest
python3 dev.py lint            format, lint, types and import directions
python3 dev.py real            the tests with real clients and a real model server
python3 dev.py bench FOLDER    the published speed and bill figures, on a folder of conversations
python3 dev.py docs            write the generated reference pages again
python3 dev.py lock            write the lock files again (needs uv)
python3 dev.py gateway ARGS    any gateway command
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS / "python")
RUNTIME_LOCK, DEV_LOCK = "requirements.lock", "requirements-dev.lock"


def run(*command: str, cwd: Path = ROOT) -> None:
    path = f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', '')}"
    if code := subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": path}, check=False).returncode:
        sys.exit(code)


def install(lock: str) -> None:
    stamp = ENVIRONMENT / f"{lock}.installed"
    wanted = hashlib.sha256((ROOT / lock).read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing {lock} into {ENVIRONMENT} ...", file=sys.stderr, flush=True)
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps")
    run(*pip, "--requirement", lock)
    run(*pip, "--editable", ".")
    run(PYTHON, "-m", "compileall", "-q", "archive", "capsule", "cortex", "gateway")
    stamp.write_text(wanted, encoding="utf-8")


def lock() -> None:
    compile_ = ("uv", "pip", "compile", "pyproject.toml", "--universal", "--python-version", "3.11", "--quiet")
    plain = (*compile_, "--no-header", "--no-annotate")
    run(*plain, "--extra", "postgres", "--output-file", RUNTIME_LOCK)
    run(*plain, "--extra", "postgres", "--group", "dev", "--constraint", RUNTIME_LOCK, "--output-file", DEV_LOCK)


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Cortexgate needs Python 3.11 or newer.")
    tasks: dict[str, list[tuple[str, ...]]] = {
        "demo": [("gateway", "demo", *arguments)],
        "gateway": [("gateway", *arguments)],
        "bench": [("benchmarks", *(os.fspath(Path(it).resolve()) if Path(it).exists() else it for it in arguments))],
        "test": [("pytest", "--numprocesses", "auto", "--maxprocesses", "4", *arguments)],
        "real": [("tests.real.install",), ("pytest", "-m", "real", "tests/real", *arguments)],
        "lint": [("ruff", "format", "--check"), ("ruff", "check"), ("mypy",)],
        "docs": [("cogapp", "-r", "docs/commands.md", "docs/settings.md")],
    }
    if task == "lock":
        return lock()
    if task not in tasks:
        sys.exit(__doc__)
    is_product = task in ("demo", "gateway")
    install(RUNTIME_LOCK if is_product else DEV_LOCK)
    for module in tasks[task]:
        run(PYTHON, "-P" if is_product else "-s", "-m", *module, cwd=Path.cwd() if is_product else ROOT)
    if task == "lint":
        run(str(SCRIPTS / "lint-imports"), "--no-cache")
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
