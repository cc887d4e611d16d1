"""Reads a conversation from any file that holds one. A new format gets a module, and a place in one of two lists."""

import codecs
import logging
import re
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path

from gateway.errors import InputError
from gateway.files import as_text, plain_suffix, unpacked
from gateway.transcripts import (
    chatgpt,
    claude_code,
    codex,
    opencode,
    opencode_storage,
    pi,
    swe_agent,
    text,
    wire_formats,
)
from gateway.transcripts.base import Compaction, LoggedRequest, Session, Transcript
from gateway.transcripts.finding import JSON_SUFFIXES, find_logs, log_times, logs_in
from gateway.transcripts.records import Document, Log, parse_document, record_in
from gateway.wire.jsonio import Json

__all__ = [
    "Compaction",
    "LoggedRequest",
    "Session",
    "Transcript",
    "find_logs",
    "log_times",
    "logs_in",
    "read_transcript",
    "read_transcripts",
]

Reader = Callable[[Document], list[Transcript] | None]
"""Gives None for a document that is not in its format."""
LogReader = Callable[[Log], Transcript]

READERS: tuple[Reader, ...] = (chatgpt.read, swe_agent.read, opencode.read, wire_formats.read)
LOG_READERS: tuple[tuple[Callable[[Json], bool], LogReader], ...] = (
    (codex.recognises, codex.read),
    (pi.recognises, pi.read),
    (claude_code.recognises, claude_code.read),
)
"""For files that a client appends to, each with a test of whether a record is that client's."""

_TELLING_LINES = 10
_OPENS_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_COMMENT = re.compile(rb"(?:^|\s)/[/*]")
_CONVERSATION_KEY = re.compile(rb'"(?:role|messages|mapping|payload|sessionId)"')
_CHOICE = re.compile(r"(.+)#([1-9][0-9]{0,8})")


def read_transcript(path: Path) -> Transcript:
    """The file's conversation. `FILE#3` is the third of a file that holds several. Notices go to `logging`."""
    choice = None if path.exists() else _CHOICE.fullmatch(str(path))
    path, number = (Path(choice[1]), int(choice[2])) if choice else (path, 1)
    transcripts = read_transcripts(path)
    count = len(transcripts)
    if number > count or (count > 1 and not choice):
        raise InputError(f"{path} holds {count} conversation(s); choose one, from '{path}#1' to '{path}#{count}'")
    for notice in transcripts[number - 1].notices:
        logging.getLogger(__name__).warning("%s", notice)
    return transcripts[number - 1]


def read_transcripts(path: Path) -> list[Transcript]:
    """Every conversation in the file. A file that is no conversation is one message, in the format "text"."""
    if (stored := opencode_storage.read(path)) is not None:
        return stored
    name, suffix = str(path), plain_suffix(path)
    with unpacked(path) as content:
        lines = content.lines()
        head = [next(lines, b"").removeprefix(codecs.BOM_UTF8), *islice(lines, _TELLING_LINES)]
        may_be_json = suffix in JSON_SUFFIXES or _OPENS_JSON.match(b"".join(head))
        # A log can be far larger than the conversation in it, so it is never held whole.
        records = (record_in(line) for line in head if line.startswith(b"{"))
        if may_be_json and (read_log := _log_reader_for(records)):
            return [read_log(Log.of_lines(name, chain(head, lines)))]
        data = b"".join([*head, content.rest()])
    transcripts = _read_json(name, data, suffix) if may_be_json else None
    return transcripts or [text.read(name, as_text(data, name), suffix)]


def _log_reader_for(records: Iterable[object]) -> LogReader | None:
    for record in records:
        for recognises, read_log in LOG_READERS:
            if isinstance(record, dict) and recognises(record):
                return read_log
    return None


def _read_json(name: str, data: bytes, suffix: str) -> list[Transcript] | None:
    try:
        document = parse_document(name, data)
    except InputError:
        # Settings such as tsconfig.json have comments, and are still good context.
        is_settings = suffix == ".json" and _COMMENT.search(data) and not _CONVERSATION_KEY.search(data)
        if suffix in ("", *JSON_SUFFIXES) and not is_settings:
            raise
        return None
    for read in READERS:
        if transcripts := read(document):
            return transcripts
    read_log = _log_reader_for(document.values)  # A log that was saved again as a list.
    return [read_log(Log(name, document.entries()))] if read_log else None
