"""Find the conversation that a user means, in the clients' own logs or in the archive."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cortex.model.conversation import Role
from gateway.errors import InputError
from gateway.files import unpacked
from gateway.ledger.printing import printable
from gateway.ledger.rollups import conversations
from gateway.ledger.rows import folder_key
from gateway.ledger.wording import local_time
from gateway.storage.databases import HOME_CALLER, databases_of
from gateway.storage.snapshots import stored_transcript
from gateway.transcripts import Transcript, log_times, read_transcript

_GATEWAY_ID = re.compile(r"cv_[0-9a-f]+")
_FOLDER_FIELD = re.compile(rb'"cwd"\s*:\s*("(?:[^"\\]|\\.)*+")')
_TELLING_LINES = 200
_MOST = 10_000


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


def _archived(home: Path | None, candidates: Iterable[str]) -> Found | None:
    """The first of these conversations whose history the archive holds."""
    query = "SELECT id, last_used FROM conversations WHERE turns > 0"
    held: dict[str, float] = dict(databases_of(home).archive.query(query))
    name = next((name for name in candidates if name in held), None)
    return Found(stored_transcript(home, name), held[name]) if name else None


def _latest_in(folder: Path, home: Path | None) -> Found | None:
    """Where both hold a conversation, the client's log wins: it tells the main thread from sub-agents."""
    logged = _latest_log(folder)
    since = logged.last_used if logged else None
    newer = conversations(databases_of(home).ledger, HOME_CALLER, _MOST, since, folder_key=folder_key(str(folder)))
    logged_client = logged.transcript.session.client if logged else None
    return _archived(home, (it.id for it in newer if it.client != logged_client)) or logged


def latest_in_project(home: Path | None) -> Found | None:
    """Of the current folder, or else of the nearest one above it in the same repository."""
    return next(filter(None, (_latest_in(folder, home) for folder in project_folders())), None)


def latest_of_no_project(home: Path | None) -> Found | None:
    """A program that calls a model through an SDK does not say which folder it works in."""
    databases = databases_of(home)
    placed = databases.ledger.query("SELECT conversation FROM conversation_totals WHERE folder_key != ''")
    stored = databases.archive.query("SELECT id FROM conversations WHERE turns > 0 ORDER BY last_used DESC")
    in_projects = {name for (name,) in placed}
    return _archived(home, (name for (name,) in stored if name not in in_projects))


def gateway_ids(name: str, home: Path | None, caller: str | None = None) -> list[str]:
    """For an id of either kind, the latest first. A client's id covers its sub-agents' conversations too."""
    of_session = conversations(databases_of(home).ledger, caller, _MOST, session=name) if name else []
    return list(dict.fromkeys(conversation.id for conversation in of_session)) or [name]


def named_conversation(name: str, home: Path | None) -> Transcript | None:
    """By the gateway's id or the client's own, from whichever place holds it. None if nothing has this id."""
    if not _GATEWAY_ID.fullmatch(name):
        found = _log_named(name) or _archived(home, gateway_ids(name, home))
        return found.transcript if found else None
    if found := _archived(home, [name]):
        return found.transcript
    # In observe mode nothing is archived, but the client has its log.
    for conversation in conversations(databases_of(home).ledger, None, 1, conversation=name):
        if conversation.session and (found := _log_named(conversation.session)):
            return found.transcript
    return stored_transcript(home, name)  # It says why there is none.
