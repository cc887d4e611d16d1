import sys
from typing import Annotated

import typer

from gateway.cli.options import Home
from gateway.cli.scope import known_caller


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway dashboard --open")(dashboard)


def dashboard(
    port: Annotated[int, typer.Option(min=0, max=65_535, help="On loopback; 0 picks a free one.")] = 8789,
    open_: Annotated[bool, typer.Option("--open", help="Open it in the browser, signed in.")] = False,
    caller: Annotated[
        str | None, typer.Option(help="Show this access key's requests.", metavar="NAME", callback=known_caller)
    ] = None,
    home: Home = None,
) -> None:
    """Serve the dashboard when no gateway runs. A running one has it at /dashboard."""
    import uvicorn

    from gateway.dashboard.addresses import address_for, open_in_browser
    from gateway.dashboard.standalone import LOOPBACK, standalone_dashboard
    from gateway.logs import configure_logs
    from gateway.runtime.server import listen, url_of
    from gateway.settings import find_home

    configure_logs("warning")
    folder = find_home(home)
    pages, listener = standalone_dashboard(folder, caller), listen(LOOPBACK, port)
    typer.echo(address_for(sys.stdout, folder, url_of(listener)))
    if open_:
        open_in_browser(folder, url_of(listener))
    uvicorn.Server(uvicorn.Config(pages, ws="none", log_config=None, access_log=False)).run([listener])
