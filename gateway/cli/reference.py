"""The text of docs/commands.md and docs/settings.md, which cog writes from the code."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import typer
from pydantic.fields import FieldInfo

from cortex.settings.tuning import Tuning
from cortex.settings.units import range_of, shown
from gateway.cli.app import build_app
from gateway.settings import LIVE, TABLES, Settings


def all_commands(command: Any = None, path: str = "gateway") -> Iterator[tuple[str, Any]]:
    yield path, (command := command or typer.main.get_command(build_app()))
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        if not inner.hidden:
            yield from all_commands(inner, f"{path} {name}")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join(map(line, (header, ["---"] * len(header), *rows))) if rows else ""


def commands_page() -> str:
    parts = []
    for path, command in all_commands():
        context = typer.Context(command, info_name=path)
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        parts += [
            f"{'#' * max(len(path.split()), 2)} {path}",
            command.help,
            _table(("Argument or option", "Meaning"), [(f"`{name}`", meaning) for name, meaning in records]),
            f"```sh\n{(command.epilog or '').removeprefix('Example: ')}\n```",
        ]
    return "\n\n".join(filter(None, parts))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = shown(field, field.default)
    return f"`{default}`" if default else "unset"


def _fields(fields: Mapping[str, FieldInfo]) -> str:
    rows = [(f"`{name}`", _default(field), range_of(field), field.description or "") for name, field in fields.items()]
    return _table(("Setting", "Default", "Range", "Meaning"), rows)


def settings_page() -> str:
    others = {name: it for name, it in Settings.model_fields.items() if name not in (*Tuning.model_fields, *TABLES)}
    parts = [
        "## Tuning\n\nA running gateway follows changes to these, and the dashboard can make them.",
        _fields(Tuning.model_fields),
        "## Mode and retention\n\nA running gateway follows changes to these too.",
        _fields({name: field for name, field in others.items() if name in LIVE}),
        "## Server\n\nThese take effect at the next start.",
        _fields({name: field for name, field in others.items() if name not in LIVE}),
    ]
    for name, model in TABLES.items():
        effect = "A running gateway follows changes." if name in LIVE else "Changes take effect at the next start."
        parts += [
            f"## [{name}.NAME]",
            f"{Settings.model_fields[name].description} {effect}",
            _fields(model.model_fields),
        ]
    return "\n\n".join(parts)
