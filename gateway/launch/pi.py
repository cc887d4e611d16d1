"""pi. An extension redirects its model requests, so every provider and login works, and keeps its own base URL.

pi chooses a provider's dialect by that URL, so replacing it would change the requests.
"""

import json
import os
from importlib.resources import files

from gateway.launch.base import Launch

# These must come first and take no extension; none of them calls a model.
_COMMANDS = ("install", "remove", "uninstall", "update", "list", "config")


def point(launch: Launch) -> None:
    if launch.arguments and launch.arguments[0] in _COMMANDS:
        return
    source = files(__package__).joinpath("pi_extension.js").read_text(encoding="utf-8")
    prefix = json.dumps(launch.routes.to_any(first=launch.upstream))
    added = ["--extension", os.fspath(launch.file("cortexgate.js", f"const GATEWAY = {prefix};\n{source}"))]
    if launch.resume:
        added.append(f"@{launch.file('resume.md', launch.resume)}")
    launch.arguments[:0] = added
