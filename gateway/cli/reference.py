"""The text of docs/commands.md and docs/settings.md, which cog writes from the code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import typer
from pydantic.fields import FieldInfo

from cortex.settings.tuning import Tuning
from cortex.settings.units import range_of, shown
from gateway.cli.app import GROUPS, build_app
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


def _usage(path: str, command: Any) -> str:
    """The command with its arguments, without its options."""
    words = [path.removeprefix("gateway ")]
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            name = re.sub(r"[][]", "", parameter.metavar or parameter.name).upper()
            words.append(name if parameter.required else f"[{name}]")
    return " ".join(words)


def commands_page() -> str:
    commands = [(path, command) for path, command in all_commands() if not hasattr(command, "commands")]
    parts = []
    for heading, names in GROUPS.items():
        lines = [
            f"- `{_usage(path, command)}`: {' '.join(command.help.split())}"
            for name in names
            for path, command in commands
            if path.split()[1] == name
        ]
        parts += [f"## {heading}", "\n".join(lines)]
    return "\n\n".join(parts)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = shown(field, field.default)
    return f"`{default}`" if default else "unset"


def _meaning(field: FieldInfo) -> str:
    allowed = range_of(field)
    return f"{field.description} ({allowed})" if allowed else field.description or ""


def _fields(fields: Mapping[str, FieldInfo]) -> str:
    rows = [(f"`{name}`", _default(field), _meaning(field)) for name, field in fields.items()]
    return _table(("Setting", "Default", "Meaning"), rows)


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
