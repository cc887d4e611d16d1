from pathlib import Path
from typing import Annotated

import typer

from gateway.errors import InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway demo")(demo)


def demo(
    home: Annotated[
        Path | None, typer.Option(help="Keep its ledger and archive here. Default: nothing is kept.", metavar="DIR")
    ] = None,
) -> None:
    """See a fold and an exact recall. Needs no key, network or model."""
    import os
    from tempfile import TemporaryDirectory

    from gateway.demo.walk import run_demo

    # Scripted figures must not mix with real ones, nor the user's settings steer the demo to their keys or database.
    if home and home.exists() and any(home.iterdir()):
        raise InputError(f"{home} is not empty; the demo needs a home of its own")
    for name in [name for name in os.environ if name.startswith("GATEWAY_")]:
        del os.environ[name]
    with TemporaryDirectory(prefix="cortexgate-demo-", ignore_cleanup_errors=True) as scratch:
        run_demo(home or Path(scratch))
