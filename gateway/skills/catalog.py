"""Reads skills in the Agent Skills format, holds them to its rules, and exports the ones that ship."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from cortex.check.markdown import Markdown
from gateway.errors import InputError
from gateway.files import read_text, write_text

LIBRARY = Path(__file__).with_name("library")
SKILL_FILE = "SKILL.md"
_MAX_FRONT_MATTER_CHARS = 20_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_TEXT_LIMITS = {"name": 64, "description": 1024, "compatibility": 500, "license": None, "allowed-tools": None}
# The target of a Markdown link, unless it is a URL or an anchor.
_LINK = re.compile(r"\]\((?![\w+.-]+:|#)([^()\s#]{1,200}+)")


@dataclass(frozen=True)
class Skill:
    folder: Path
    text: str
    front_matter: dict[str, Any]
    body: str

    @property
    def description(self) -> str:
        return str(self.front_matter["description"])


def read_skill(folder: Path) -> Skill:
    path = folder / SKILL_FILE
    text = read_text(path)
    if not (front := _FRONT_MATTER.match(text.lstrip())):
        raise InputError(f"{path}: must open with YAML front matter between two lines of ---")
    if len(front[1]) > _MAX_FRONT_MATTER_CHARS:
        raise InputError(f"{path}: the front matter is longer than {_MAX_FRONT_MATTER_CHARS:,} characters")
    try:
        fields = yaml.load(front[1], yaml.BaseLoader)  # Every scalar stays a string, and no tag is acted on.
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: the front matter is not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path}: the front matter must be keys with values")
    return Skill(folder, text, fields, front.string[front.end() :].strip())


def skill_folders(root: Path) -> list[Path]:
    if root.name == SKILL_FILE and root.is_file():
        return [root.parent]
    if folders := sorted(path.parent for path in root.rglob(SKILL_FILE) if path.is_file()):
        return folders
    raise InputError(f"{root}: holds no {SKILL_FILE}" if root.exists() else f"{root}: no such folder")


def shipped(names: Sequence[str] = ()) -> dict[str, Skill]:
    """The named skills, or all of them."""
    folders = {folder.name: folder for folder in skill_folders(LIBRARY)}
    if unknown := [name for name in names if name not in folders]:
        raise InputError(f"there is no skill {unknown[0]!r}; the skills are {', '.join(folders)}")
    return {name: read_skill(folders[name]) for name in names or folders}


def export(names: Sequence[str], target: Path, force: bool) -> list[Path]:
    """Writes nothing if a file would lose other text, unless `force` is given."""
    texts = {target / name / SKILL_FILE: skill.text for name, skill in shipped(names).items()}
    for path, text in texts.items():
        if not force and path.exists() and read_text(path) != text:
            raise InputError(f"{path} exists and differs; give --force to replace it")
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def _broken_field_rules(fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        if key == "metadata":
            if not isinstance(value, dict) or not all(isinstance(inner, str) for inner in value.values()):
                yield "metadata must map strings to strings"
        elif key not in _TEXT_LIMITS:
            yield f"{key!r} is not a field of the format; put it under metadata"
        elif not isinstance(value, str) or not value.strip():
            yield f"{key} must be a string that is not empty"
        elif (limit := _TEXT_LIMITS[key]) and len(value) > limit:
            yield f"{key} is longer than {limit} characters"
    for key in ("name", "description"):
        if key not in fields:
            yield f"{key} is missing"


def _broken_name_rules(name: str, folder_name: str) -> Iterator[str]:
    if name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        yield "name must be lower-case letters and digits, with single hyphens between them"
    if name != folder_name:
        yield f"name must be the folder's name, {folder_name}"


def _broken_rules(skill: Skill) -> Iterator[str]:
    yield from _broken_field_rules(skill.front_matter)
    if isinstance(name := skill.front_matter.get("name"), str):
        yield from _broken_name_rules(name, skill.folder.resolve().name)
    if not skill.body:
        yield "there are no instructions after the front matter"
    for link in dict.fromkeys(_LINK.findall(Markdown(skill.body).prose)):
        if not (skill.folder / unquote(link)).exists():
            yield f"the link to {link!r} leads nowhere"


def lint(folder: Path) -> list[str]:
    try:
        return [f"{folder / SKILL_FILE}: {rule}" for rule in _broken_rules(read_skill(folder))]
    except InputError as error:
        return [str(error)]
