"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

# Eager, so that the checks of other options can look into it.
Home = Annotated[
    Path | None, typer.Option(help="Folder for settings, ledger and archive.", metavar="DIR", is_eager=True)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TaskFile = Annotated[Path, typer.Option("--task", help="The task; - for standard input.", metavar="FILE")]
ContractFile = Annotated[
    Path | None, typer.Option("--contract", help="Required lines, or a JSON Schema.", metavar="FILE")
]
ExpectedFile = Annotated[Path | None, typer.Option("--expected", help="What the answer must say.", metavar="FILE")]
SourceFiles = Annotated[
    list[Path] | None, typer.Option("--source", help="Material that goes with the task; repeatable.", metavar="FILE")
]
ModelFormat = Annotated[str, typer.Option("--format", help="The upstream's wire format: chat, messages or responses.")]

REFUSED_EXIT = 3


def _model_choice(
    *,
    model: Annotated[str | None, typer.Option(help="The model to ask.", metavar="ID")] = None,
    upstream: Annotated[
        str | None,
        typer.Option(help="Base URL or name of its upstream. Default: the one in the settings.", metavar="URL"),
    ] = None,
    wire_format: ModelFormat = "chat",
    command: Annotated[
        str | None, typer.Option(help="A command that reads the prompt on standard input.", metavar="CMD")
    ] = None,
    response_file: Annotated[
        list[Path] | None, typer.Option(help="A saved answer; repeat it for successive calls.", metavar="FILE")
    ] = None,
) -> object:
    from gateway.models import ModelChoice

    return ModelChoice(model, upstream, wire_format, command, list(map(str, response_file or ())))


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options that name a model in place of a command's keyword-only `choice`, a `ModelChoice`."""
    options = inspect.signature(_model_choice).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        choice = _model_choice(**{name: given.pop(name) for name in options})
        command(choice=choice, **given)

    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.name == "choice":
            parameters += options.values()
        else:
            parameters.append(parameter)
    # Typer reads a command's options from these two.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
