"""The files that the context commands leave in their output folder."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from cortex.selection.context import ChunkRecord, ContextPrompt
from gateway.context.optimization import Optimization
from gateway.errors import InputError
from gateway.files import write_text
from gateway.wire.jsonio import dumps

PACKET, MANIFEST = "packet.md", "selection-manifest.json"
RESPONSE, RUN, EVALUATION = "response.md", "run.json", "evaluation.json"


def as_json(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False) + "\n"


def _line(record: ChunkRecord) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeError:  # A log may hold half of a surrogate pair.
        return dumps(msgspec.to_builtins(record))


def _manifest(optimization: Optimization) -> str:
    """A chunk to a line, which suits grep and diff."""
    head = as_json({"schema_version": 1, **optimization.summary(), "chunks": []}).removesuffix("]\n}\n")
    manifest = bytearray(f"{head}\n    ".encode())
    for record in optimization.records:
        if record.id:
            manifest += b",\n    "
        manifest += _line(record)
    manifest += b"\n  ]\n}\n"
    return manifest.decode()


def protect_inputs(folder: Path, names: Iterable[str], inputs: Iterable[Path | None]) -> None:
    """Called before any work, so that no model is paid for an answer that cannot be saved."""
    written = {(folder / name).resolve() for name in names}
    if clash := next((path for path in inputs if path and path.resolve() in written), None):
        raise InputError(f"{clash} is an input and would be overwritten; choose another --output")
    folder.mkdir(parents=True, exist_ok=True)


def files_of(optimization: Optimization) -> dict[str, str | None]:
    packet = optimization.result
    return {PACKET: packet.text if isinstance(packet, ContextPrompt) else None, MANIFEST: _manifest(optimization)}


def save(folder: Path, files: Mapping[str, str | None]) -> None:
    """None removes an earlier run's file, which would pass for this run's."""
    for name, text in files.items():
        if text is None:
            (folder / name).unlink(missing_ok=True)
        else:
            write_text(folder / name, text)
