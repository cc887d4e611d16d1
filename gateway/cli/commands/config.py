from pathlib import Path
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
    from gateway.settings.describing import as_typed, describe_settings

    settings = describe_settings(find_home(home))
    if as_json:
        print_json({name: asdict(setting) for name, setting in settings.items()})
    else:
        rows = [[name, it.source, as_typed(it.value)] for name, it in settings.items()]
        typer.echo(table(["Setting", "From", "Value"], rows, left=3))


def get(key: Key, as_json: AsJson = False, home: Home = None) -> None:
    """Print one setting's value."""
    from gateway.settings import field_at, find_home
    from gateway.settings.describing import as_typed, describe_settings
    from gateway.settings.editing import key_path

    path = key_path(key)
    field_at(path)  # Refuses a key that does not exist.
    setting = describe_settings(find_home(home)).get(".".join(path))
    value = setting.value if setting else None
    if as_json:
        print_json(value)
    else:
        typer.echo(as_typed(value))


def _confirm(home: Path, key: str, done: str) -> None:
    """Says what was done, and whatever keeps it from taking effect."""
    from gateway.settings import LIVE, file_values, problems_in, variable_for, variable_values
    from gateway.settings.editing import key_path
    from gateway.settings.in_force import running_gateways

    name = key_path(key)[0]
    typer.echo(f"{done} A running gateway {'follows at once' if name in LIVE else 'needs a restart for it'}.")
    notes = [gateway.keeps(name) for gateway in running_gateways(home) if name in gateway.overruled]
    if name in variable_values():
        notes.append(f"The variable {variable_for(name)} wins over the file.")
    for problem in problems_in(file_values(home)).values():
        notes.append(f"No gateway uses the file until this is mended: {problem}")
    for note in notes:
        typer.echo(f"Note: {note}", err=True)


def set_(
    key: Key,
    value: Annotated[str, typer.Argument(help="Such as 128k, 50%, 64KB, 30d, or a,b for a list.")],
    home: Home = None,
) -> None:
    """Change one setting in config.toml."""
    from gateway.settings import find_home
    from gateway.settings.editing import set_setting

    folder = find_home(home)
    understood = set_setting(folder, key, value)
    _confirm(folder, key, f"Set {key} to {understood or 'nothing'}.")


def unset(key: Key, home: Home = None) -> None:
    """Return one setting to its default."""
    from gateway.settings import find_home
    from gateway.settings.editing import unset_setting

    folder = find_home(home)
    unset_setting(folder, key)
    _confirm(folder, key, f"Unset {key}.")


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
