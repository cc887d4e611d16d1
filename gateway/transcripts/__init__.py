"""Reads a conversation from any file that holds one. A new format is a `Reader` in its own module, listed here."""

import codecs
import gzip
import io
import json
import os
import re
import zlib
from pathlib import Path

from gateway.errors import InputError
from gateway.files import as_text, read_bytes
from gateway.transcripts import chatgpt, claude_code, codex, pi, swe_agent, text, wire_formats
from gateway.transcripts.base import Compaction, Document, Reader, Transcript
from gateway.wire.jsonio import loads

__all__ = ["Compaction", "Transcript", "find_logs", "read_transcript", "read_transcripts"]

READERS: tuple[Reader, ...] = (chatgpt.read, swe_agent.read, wire_formats.read, codex.read, pi.read, claude_code.read)
MAX_UNPACKED_BYTES = 256 << 20

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
_OPENS_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_COMMENT = re.compile(rb"(?:^|\s)/[/*]")
_CONVERSATION_KEY = re.compile(rb'"(?:role|messages|mapping|payload|sessionId)"')
_CHOICE = re.compile(r"(.+)#([1-9][0-9]{0,8})")
_LOG_FOLDERS = (
    ("CLAUDE_CONFIG_DIR", ".claude", "projects"),
    ("CODEX_HOME", ".codex", "sessions"),
    ("CODEX_HOME", ".codex", "archived_sessions"),
    ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"),
)


def read_transcript(path: Path) -> Transcript:
    """The file's conversation. `FILE#3` is the third of a file that holds several."""
    choice = None if path.exists() else _CHOICE.fullmatch(str(path))
    path, number = (Path(choice[1]), int(choice[2])) if choice else (path, 1)
    transcripts = read_transcripts(path)
    count = len(transcripts)
    if number > count or (count > 1 and not choice):
        raise InputError(f"{path} holds {count} conversation(s); choose one, from '{path}#1' to '{path}#{count}'")
    return transcripts[number - 1]


def read_transcripts(path: Path) -> list[Transcript]:
    """Every conversation in the file. A file that is no conversation is one message of text."""
    name, data = str(path), _unpacked(read_bytes(path), path).removeprefix(codecs.BOM_UTF8)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _JSON_SUFFIXES or _OPENS_JSON.match(data):
        try:
            document = _parse(name, data)
        except InputError:
            # Settings such as tsconfig.json have comments, and are still good context.
            is_settings = suffix == ".json" and _COMMENT.search(data) and not _CONVERSATION_KEY.search(data)
            if suffix in ("", *_JSON_SUFFIXES) and not is_settings:
                raise
        else:
            if transcripts := next(filter(None, (reader(document) for reader in READERS)), None):
                return transcripts
    return [text.read(name, as_text(data, name), suffix)]


def find_logs() -> list[Path]:
    """The user's Claude Code, Codex and pi logs, newest first."""
    folders = [Path(os.environ.get(name) or f"~/{home}", inner).expanduser() for name, home, inner in _LOG_FOLDERS]
    logs = [path for folder in folders for path in folder.rglob("*.jsonl") if path.is_file()]
    return sorted(logs, key=lambda path: (-path.stat().st_mtime, path))


def _unpacked(data: bytes, path: Path) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: damaged gzip file ({error})") from error
    if len(data) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
    return data


def _parse(name: str, data: bytes) -> Document:
    lines = data.splitlines(keepends=True)
    values, numbers = [], []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                values.append(loads(line))
                numbers.append(number)
        except (ValueError, RecursionError):
            if not values:
                values, numbers = [_parse_text(name, as_text(data, name), 0)], [number]
                break
            if line.endswith((b"\n", b"\r")):  # Otherwise it is the last line, and still being written.
                _parse_text(name, as_text(b"".join(lines[:number]), name).split("\n")[number - 1], number - 1)
    if not values:
        raise InputError(f"{name}: the file is empty")
    if len(values) == 1 and isinstance(items := values[0], list) and items:
        return Document(name, items, range(1, len(items) + 1), "item")
    return Document(name, values, numbers)


def _parse_text(name: str, source: str, lines_before: int) -> object:
    try:
        return loads(source)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {lines_before + error.lineno}: not valid JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}, line {lines_before + 1}: JSON nested too deeply, or a number too long") from error
