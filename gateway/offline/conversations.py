"""Find the conversation that a user means, in the clients' own logs or in the archive."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cortex.model.conversation import Role
from gateway.errors import InputError
from gateway.files import unpacked
from gateway.ledger.printing import printable
from gateway.ledger.wording import local_time
from gateway.storage.databases import databases_of
from gateway.storage.snapshots import stored_transcript
from gateway.transcripts import Transcript, log_times, read_transcript

_GATEWAY_ID = re.compile(r"cv_[0-9a-f]+")
_FOLDER_FIELD = re.compile(rb'"cwd"\s*:\s*("(?:[^"\\]|\\.)*+")')
_TELLING_LINES = 200


@dataclass(frozen=True)
class Found:
    transcript: Transcript
    last_used: float

    def __str__(self) -> str:
        session = self.transcript.session
        name = f"{session.client} conversation {session.id}" if session.id else f"conversation {self.transcript.name}"
        return printable(f"{name}, last used {local_time(self.last_used)}")


def project_folders() -> list[Path]:
    """The current folder, then those above it up to the root of its repository. A home is never a project's root."""
    here = Path.cwd().resolve()
    chain = [here, *(folder for folder in here.parents if not Path.home().resolve().is_relative_to(folder))]
    depth = next((at for at, folder in enumerate(chain) if (folder / ".git").exists()), 0)
    return chain[: depth + 1]


def _folder_of(log: Path) -> Path | None:
    """Where its conversation began. Only the head of a file is read: a user's logs run to gigabytes."""
    with suppress(InputError, ValueError):
        folder = _folder_in_head(log) if ".jsonl" in log.suffixes else read_transcript(log).session.folder
        return Path(os.path.realpath(folder)) if folder else None
    return None


def _folder_in_head(log: Path) -> str:
    with unpacked(log) as content:
        for line in islice(content.lines(), _TELLING_LINES):
            if found := _FOLDER_FIELD.search(line):
                return str(json.loads(found[1]))
    return ""


def _is_worth_handing_over(transcript: Transcript) -> bool:
    """A client that was opened and closed again leaves a log too."""
    has_reply = any(message.role is Role.ASSISTANT for message in transcript.messages)
    return has_reply and not transcript.session.is_subagent


def _latest_log(folder: Path) -> Found | None:
    for log, time in log_times().items():
        if _folder_of(log) == folder and _is_worth_handing_over(transcript := read_transcript(log)):
            return Found(transcript, time)
    return None


def _log_named(session_id: str) -> Found | None:
    """Every client has the id in the name of its log."""
    for log, time in log_times().items():
        if session_id in log.name:
            transcript = read_transcript(log)
            if transcript.session.id == session_id and not transcript.session.is_subagent:
                return Found(transcript, time)
    return None


def _latest_archived(home: Path | None) -> Found:
    query = "SELECT id, last_used FROM conversations WHERE turns > 0 ORDER BY last_used DESC LIMIT 1"
    for name, last_used in databases_of(home).archive.query(query):
        return Found(stored_transcript(home, name), last_used)
    raise InputError(f"found no conversation of {Path.cwd()} in a client's log or in the archive")


def latest_conversation(home: Path | None) -> Found:
    """Of the current folder, or else of the nearest one above it in the same repository."""
    for folder in project_folders():
        if found := _latest_log(folder):
            return found
    return _latest_archived(home)


def named_conversation(name: str, home: Path | None) -> Transcript | None:
    """By the gateway's id or the client's own. None if nothing has this id."""
    if _GATEWAY_ID.fullmatch(name):
        return stored_transcript(home, name)
    found = _log_named(name)
    return found.transcript if found else None
