import typer


def register(app: typer.Typer) -> None:
    app.callback()(options)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"cortexgate {version('cortexgate')}")
        raise typer.Exit


def options(
    version: bool = typer.Option(False, "--version", help="Print the version.", callback=_print_version, is_eager=True),
) -> None:
    pass
