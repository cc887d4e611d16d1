from typing import Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import print_json


def _setting_names() -> list[str]:
    from gateway.settings import Settings

    return list(Settings.model_fields)


Key = Annotated[
    str,
    typer.Argument(help="Such as keep_rounds, or upstreams.NAME.url.", autocompletion=_setting_names, metavar="KEY"),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Show and change settings.", epilog="Example: gateway config show", no_args_is_help=True)
    group.command(epilog="Example: gateway config show --json")(show)
    group.command(epilog="Example: gateway config get mode")(get)
    group.command("set", epilog="Example: gateway config set exclude_tools 'Skill,mcp__*'")(set_)
    group.command(epilog="Example: gateway config unset window")(unset)
    group.command(epilog="Example: gateway config reset")(reset)
    group.command(epilog="Example: gateway config rollback")(rollback)
    group.command(epilog="Example: gateway config paths")(paths)
    app.add_typer(group, name="config")


def show(as_json: AsJson = False, home: Home = None) -> None:
    """Show every setting, and where its value comes from."""
    from dataclasses import asdict

    from gateway.ledger.printing import table
    from gateway.settings import find_home
    from gateway.settings.editing import as_typed, describe_settings

    settings = describe_settings(find_home(home))
    if as_json:
        print_json({name: asdict(setting) for name, setting in settings.items()})
    else:
        rows = [[name, it.source, as_typed(it.value)] for name, it in settings.items()]
        typer.echo(table(["Setting", "From", "Value"], rows, left=3))


def get(key: Key, as_json: AsJson = False, home: Home = None) -> None:
    """Print one setting's value."""
    from gateway.settings import find_home
    from gateway.settings.editing import as_typed, describe_settings, field_at, key_path

    field_at(path := key_path(key))
    value = setting.value if (setting := describe_settings(find_home(home)).get(".".join(path))) else None
    if as_json:
        print_json(value)
    else:
        typer.echo(as_typed(value))


def _confirm(key: str, done: str) -> None:
    from gateway.settings import LIVE
    from gateway.settings.editing import key_path, overruled

    name = key_path(key)[0]
    effect = "follows at once, unless a flag set it" if name in LIVE else "needs a restart for it"
    typer.echo(f"{done} {key}. A running gateway {effect}.")
    if winner := overruled(name, {}):
        typer.echo(f"Note: {winner} wins over the file.", err=True)


def set_(
    key: Key, value: Annotated[str, typer.Argument(help="Such as 64KB, 30d, or a,b for a list.")], home: Home = None
) -> None:
    """Change one setting in config.toml."""
    from gateway.settings import find_home
    from gateway.settings.editing import set_setting

    set_setting(find_home(home), key, value)
    _confirm(key, "Set")


def unset(key: Key, home: Home = None) -> None:
    """Return one setting to its default."""
    from gateway.settings import find_home
    from gateway.settings.editing import unset_setting

    unset_setting(find_home(home), key)
    _confirm(key, "Unset")


def reset(home: Home = None) -> None:
    """Return every tuning value to its default. Mode, upstreams, keys and retention stay."""
    from gateway.settings import find_home
    from gateway.settings.editing import reset_tuning

    names = ", ".join(reset_tuning(find_home(home)))
    typer.echo(f"Reset {names}. To undo: gateway config rollback" if names else "No tuning value is set in the file.")


def rollback(home: Home = None) -> None:
    """Undo the last change. Edits by hand since the last command count as one."""
    from gateway.settings import find_home
    from gateway.settings.editing import roll_back

    roll_back(find_home(home))
    typer.echo("Restored the earlier settings. To undo this, roll back again.")


def paths(as_json: AsJson = False, home: Home = None) -> None:
    """Show where settings and data are kept."""
    from gateway.ledger.printing import labelled
    from gateway.settings import CONFIG_FILE, find_home

    folder = find_home(home).absolute()
    files = {
        "home": "",
        "config": CONFIG_FILE,
        "ledger": "ledger.db",
        "archive": "archive.db",
        "contracts": "contracts",
    }
    places = {name: str(folder / file) for name, file in files.items()}
    if as_json:
        print_json(places)
    else:
        typer.echo(labelled({name: [place] for name, place in places.items()}))
