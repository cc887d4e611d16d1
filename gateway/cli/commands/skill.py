import json
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson

Folder = Annotated[Path | None, typer.Argument(help="A skill, or a folder of skills. Default: those that ship.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="The repair strategies, as Agent Skills.", epilog="Example: gateway skill list", no_args_is_help=True
    )
    group.command("list", epilog="Example: gateway skill list")(list_skills)
    group.command(epilog="Example: gateway skill show compound-rates")(show)
    group.command(epilog="Example: gateway skill export --target .claude/skills")(export)
    group.command(epilog="Example: gateway skill lint my-skill")(lint)
    group.command(epilog="Example: gateway skill scan downloaded-skills")(scan)
    app.add_typer(group, name="skill")


def list_skills(as_json: AsJson = False) -> None:
    """List the skills that repairs use."""
    from gateway.skills.catalog import shipped

    rows = [{"name": name, "description": skill.description} for name, skill in shipped().items()]
    lines = [f"{row['name']:<18} {row['description']}" for row in rows]
    typer.echo(json.dumps(rows, indent=2) if as_json else "\n".join(lines))


def show(name: str, as_json: AsJson = False) -> None:
    """Print a skill."""
    from gateway.skills.catalog import shipped

    skill = shipped([name])[name]
    typer.echo(json.dumps(skill.front_matter | {"body": skill.body}, indent=2) if as_json else skill.text.rstrip())


def export(
    target: Annotated[Path, typer.Option(help="The folder in which an agent looks for skills.", metavar="DIR")],
    names: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Copy skills to a folder, for any agent that reads Agent Skills."""
    from gateway.skills import catalog

    for path in catalog.export(names or (), target, force):
        typer.echo(path)


def lint(folder: Folder = None, as_json: AsJson = False) -> None:
    """Hold skills to the Agent Skills format. Exits 1 if one breaks it."""
    from gateway.skills import catalog

    folders = catalog.skill_folders(folder or catalog.LIBRARY)
    problems = [problem for each in folders for problem in catalog.lint(each)]
    lines = [*problems, f"Skills: {len(folders)}. Problems: {len(problems)}."]
    typer.echo(json.dumps({"skills": len(folders), "problems": problems}, indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(1 if problems else 0)


def scan(folder: Folder = None, as_json: AsJson = False) -> None:
    """Flag dangerous instructions without running anything. Exits 1 if any is found."""
    from dataclasses import asdict

    from gateway.skills import scan as scanner
    from gateway.skills.catalog import LIBRARY

    files = list(scanner.files_under(folder or LIBRARY))
    flags = scanner.scan(files)
    lines = [*map(str, flags), f"Files: {len(files)}. Flags: {len(flags)}."]
    report = {"files": len(files), "flags": list(map(asdict, flags))}
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(1 if flags else 0)
