"""Where the gateway keeps its files. The status line reads this, so it imports next to nothing."""

import os
from pathlib import Path

CONFIG_FILE = "config.toml"


def default_home() -> Path:
    import platformdirs

    return platformdirs.user_data_path("cortexgate", appauthor=False)


def find_home(home: Path | None = None) -> Path:
    return Path(home or os.environ.get("GATEWAY_HOME") or default_home()).expanduser()
