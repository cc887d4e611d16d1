"""The files that a folder stands for when it is given as context."""

import logging
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from cortex.model.conversation import Message, Role, Text
from cortex.selection.context import Source
from gateway.errors import InputError
from gateway.files import read_text

MAX_FILES = 50_000
_TELLING_BYTES = 8_192
_DEPENDENCIES = frozenset({"node_modules", "__pycache__", "site-packages"})
# A repository's own settings could otherwise make git run a program.
_LIST = ("git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard")


def _is_wanted(name: str) -> bool:
    """Hidden files are where keys are kept."""
    return not name.startswith(".") and name not in _DEPENDENCIES


def _listed_by_git(folder: Path) -> list[Path]:
    with suppress(OSError, subprocess.CalledProcessError):
        listed = subprocess.run(_LIST, cwd=folder, capture_output=True, check=True).stdout
        return [Path(os.fsdecode(name)) for name in listed.split(b"\0") if name]
    return []


def _walked(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = filter(_is_wanted, folders)
        found += [Path(parent, name).relative_to(folder) for name in files]
        if len(found) > MAX_FILES:
            break
    return found


def _files_in(folder: Path) -> list[Path]:
    """In order, without hidden files, links, installed dependencies and whatever git ignores."""
    listed = _listed_by_git(folder) or _walked(folder)
    if len(listed) > MAX_FILES:
        raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files; name the parts that matter")
    paths = {folder / path for path in listed if all(map(_is_wanted, path.parts))}
    return sorted(path for path in paths if path.is_file() and not path.is_symlink())


def _text_of(path: Path) -> str | None:
    with path.open("rb") as file:
        if b"\0" in file.read(_TELLING_BYTES):
            return None
    try:
        return read_text(path)
    except InputError:
        return None


def sources_in(folder: Path, seen: set[Path], skipped_folder: Path | None, max_chars: int) -> list[Source]:
    """One for each text file that is not yet in `seen`, which gains it. Files that are no text are named in the log."""
    skipped = skipped_folder.resolve() if skipped_folder else None
    if skipped and folder.resolve().is_relative_to(skipped):
        raise InputError(f"{folder} lies in the folder for the results; choose another --output")
    sources, not_text, size = [], [], 0
    files = _files_in(folder)
    for path in files:
        place = path.resolve()
        if place in seen or (skipped and place.is_relative_to(skipped)):
            continue
        seen.add(place)
        if (text := _text_of(path)) is None:
            not_text.append(path)
        elif text.strip():
            sources.append(Source(path.as_posix(), (Message(Role.TOOL, (Text(text),)),)))
            size += len(text)
        if size > max_chars:
            raise InputError(f"{folder} holds more than the limit of {max_chars:,} characters")
    if len(not_text) == len(files):
        raise InputError(f"{folder} holds no text file")
    if not_text:
        message = "%s: left out %d file(s) that are not UTF-8 text, such as %s"
        logging.getLogger(__name__).warning(message, folder, len(not_text), not_text[0])
    return sources
