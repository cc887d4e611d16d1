"""Install the real clients and model server that `pytest -m real tests/real` needs. What is there already is kept.

Needs micromamba, mamba or conda. Everything goes into the git-ignored `.real` folder, about 3 GB in all.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
REAL = HERE.parents[1] / ".real"
BIN = REAL / "bin"
MODEL = REAL / "model.gguf"

CLIENTS = (
    "@mariozechner/pi-coding-agent@0.73.1",
    "opencode-ai@1.19.5",
    "@openai/codex@0.177.4",
    "@anthropic-ai/claude-code@2.1.358",
)
AIDER = "aider-chat==0.86.2"
LITELLM = "litellm[proxy]==1.108.36"
LLAMA = "llama.cpp=9222=cpu*"


def run(*command: object) -> None:
    print("+", *command, flush=True)
    path = os.pathsep.join([str(REAL / "node/bin"), os.environ["PATH"]])
    subprocess.run(list(map(str, command)), env=os.environ | {"PATH": path}, check=True)


def conda(folder: str, *packages: str) -> None:
    manager = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if manager is None:
        sys.exit("The real tests get Node.js and llama.cpp from conda-forge: install micromamba, mamba or conda.")
    shutil.rmtree(REAL / folder, ignore_errors=True)
    run(manager, "create", "--yes", "--quiet", "--prefix", REAL / folder, "--channel", "conda-forge", *packages)


def install_clients() -> None:
    conda("node", "nodejs>=22", "ripgrep")
    run(REAL / "node/bin/npm", "install", "--prefix", REAL / "clients", "--ignore-scripts", *CLIENTS)


def install_aider() -> None:
    conda("aider", "python=3.12", "pip")
    run(REAL / "aider/bin/python", "-m", "pip", "install", "--quiet", AIDER)


def install_litellm() -> None:
    run(sys.executable, "-m", "venv", "--clear", REAL / "litellm")
    run(REAL / "litellm/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", LITELLM)


def install_model() -> None:
    tools = REAL / "converter"
    run(sys.executable, "-m", "venv", "--clear", tools)
    run(tools / "bin/python", "-m", "pip", "install", "--quiet", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
    run(tools / "bin/python", HERE / "to_gguf.py", MODEL.with_suffix(".part"))
    MODEL.with_suffix(".part").replace(MODEL)
    shutil.rmtree(tools)


def link_programs() -> None:
    """Install scripts were not run, so two clients are linked to their native builds here."""
    system = f"{sys.platform}-{'arm64' if platform.machine() in ('arm64', 'aarch64') else 'x64'}"
    modules = REAL / "clients/node_modules"
    BIN.mkdir(exist_ok=True)
    for program in (
        modules / ".bin/pi",
        modules / ".bin/codex",
        modules / f"opencode-{system}/bin/opencode",
        modules / f"@anthropic-ai/claude-code-{system}/claude",
        REAL / "aider/bin/aider",
        REAL / "litellm/bin/litellm",
        REAL / "llama/bin/llama-server",
        REAL / "node/bin/node",
        REAL / "node/bin/rg",
    ):
        (BIN / program.name).unlink(missing_ok=True)
        (BIN / program.name).symlink_to(program.resolve(strict=True))


def main() -> None:
    if sys.platform == "win32":
        sys.exit("The real tests run on Linux and macOS.")
    REAL.mkdir(exist_ok=True)
    for name, version, install in (
        ("clients", " ".join(CLIENTS), install_clients),
        ("aider", AIDER, install_aider),
        ("litellm", LITELLM, install_litellm),
        ("llama", LLAMA, lambda: conda("llama", LLAMA)),
    ):
        stamp = REAL / f"{name}.installed"
        if not stamp.exists() or stamp.read_text(encoding="utf-8") != version:
            install()
            stamp.write_text(version, encoding="utf-8")
    if not MODEL.exists():
        install_model()
    link_programs()


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} failed with exit code {error.returncode}")
