from typing import Annotated

import typer

from gateway.cli.options import Home


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway serve --upstream http://127.0.0.1:11434/v1 --mode intervene")(serve)


def serve(
    upstream: Annotated[str | None, typer.Option(help="OpenAI-style base URL of the model.", metavar="URL")] = None,
    mode: Annotated[str | None, typer.Option(help="observe (default) or intervene.")] = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs an access key.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8788.")] = None,
    upstream_model: Annotated[str | None, typer.Option(help="Refuse any other model.", metavar="ID")] = None,
    upstream_key_env: Annotated[
        str | None, typer.Option(help="Variable that holds the upstream's key.", metavar="NAME")
    ] = None,
    access_key_env: Annotated[
        str | None, typer.Option(help="Variable that holds the key that clients must send.", metavar="NAME")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that serve requests. Default: 1.", metavar="N")] = None,
    database: Annotated[
        str | None, typer.Option(help="A postgresql:// URL, in place of SQLite. Or: GATEWAY_DATABASE.", metavar="URL")
    ] = None,
    home: Home = None,
) -> None:
    """Run the proxy."""
    flags = {name: value for name, value in locals().items() if name != "home"}

    from gateway.runtime import server
    from gateway.settings import find_home

    server.serve(find_home(home), flags)
