"""The published bill and speed figures in one run: python -m benchmarks FOLDER [--peer COMMAND]

FOLDER holds agent conversations. See docs/speed.md for the other benchmarks.
"""

import subprocess
import sys


def main(folder: str, *speed_options: str) -> None:
    runs = (("bill", folder), ("speed", folder, *speed_options), ("check", folder), ("capsules", folder))
    for module, *arguments in (*runs, ("selection",), ("search",), ("histories",), ("commands",), ("reports",)):
        print(f"\n== {module}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
