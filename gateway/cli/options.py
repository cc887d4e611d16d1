"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[Path | None, typer.Option(help="Folder for settings, ledger and archive.", metavar="DIR")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# The three ways to name a model for an offline command; see `gateway.models.choose_model`.
ModelName = Annotated[str | None, typer.Option("--model", help="The model to ask.", metavar="ID")]
ModelUpstream = Annotated[
    str | None,
    typer.Option(
        "--upstream", help="Base URL or name of its upstream. Default: the one in the settings.", metavar="URL"
    ),
]
ModelFormat = Annotated[str, typer.Option("--format", help="The upstream's wire format: chat, messages or responses.")]
ModelCommand = Annotated[
    str | None, typer.Option("--command", help="A command that reads the prompt on standard input.", metavar="CMD")
]
ResponseFile = Annotated[
    list[Path] | None,
    typer.Option("--response-file", help="A saved answer; repeat it for successive calls.", metavar="FILE"),
]
