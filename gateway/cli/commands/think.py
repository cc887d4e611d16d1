import json
import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson


class Mode(StrEnum):
    PROSE = "prose"
    JSON = "json"
    PROMPT = "prompt"


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway think task.md --mode prompt")(think)


def _read_task(task: str) -> str:
    from gateway.offline.drafts import read_limited

    # One word with a slash or an extension is a file's name, and a mistyped one must not become the task.
    names_file = re.fullmatch(r"-|[!-~]*(?:[/\\]|\.[A-Za-z])[\w.-]{0,255}", task, re.ASCII)
    return read_limited(Path(task)) if names_file or os.path.isfile(task) else task  # noqa: PTH113


def think(
    task: Annotated[str, typer.Argument(help="A file, the task's own words, or - for standard input.")],
    mode: Annotated[Mode, typer.Option(help="prompt gives the task and its program, ready to send.")] = Mode.PROSE,
    as_json: AsJson = False,
) -> None:
    """Compile a task into a short program. No model is called."""
    from dataclasses import asdict

    from cortex.think import compile_program, prompt_for
    from gateway.errors import InputError

    if not (text := _read_task(task)).strip():
        raise InputError("the task is empty")
    program = compile_program(text)
    if as_json or mode is Mode.JSON:
        typer.echo(json.dumps(asdict(program), indent=2))
        return
    typer.echo(prompt_for(text) if mode is Mode.PROMPT else program.prose())
    if program.suppressed:
        typer.echo(f"No program is added to a prompt, because {program.suppressed}.", err=True)
