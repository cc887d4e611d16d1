"""Where opencode keeps sessions: one SQLite database, or in early versions a file for each message and part.

A session in a database is named `opencode.db#ses_...`. The database is opened for reading only.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gateway.errors import InputError
from gateway.files import read_bytes
from gateway.transcripts.base import Transcript
from gateway.transcripts.opencode import read_session
from gateway.transcripts.records import Log, parse_json, reading
from gateway.wire.jsonio import Json, loads

_SESSIONS = "SELECT id, time_updated FROM session ORDER BY time_created, id"
_SESSION = "SELECT directory, parent_id, revert FROM session WHERE id = ?"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id"


def is_database(path: Path) -> bool:
    return path.suffix == ".db" and path.is_file()


def sessions_in(database: Path) -> dict[Path, float]:
    """The name of each session, and when it last changed."""
    with _connected(database) as connection:
        return {Path(f"{database}#{key}"): updated / 1000 for key, updated in connection.execute(_SESSIONS)}


def is_session_file(path: Path) -> bool:
    """`storage/session/PROJECT/ses_....json`"""
    return path.match("session/*/ses_*.json") and (path.parents[2] / "message").is_dir()


def is_piece_of_session(path: Path) -> bool:
    """The other files of the storage folder, which mean nothing alone."""
    pieces = ("message/ses_*/*.json", "part/msg_*/*.json", "storage/*/*.json")
    return any(map(path.match, pieces))


def read(path: Path) -> list[Transcript] | None:
    """None for a path that is not in opencode's storage."""
    if is_database(path):
        return [transcript for session in sessions_in(path) for transcript in read(session) or ()]
    database, _, session_id = str(path).rpartition("#")
    if session_id.startswith("ses") and is_database(Path(database)):
        return [_from_database(Path(database), session_id)]
    return [_from_files(path.absolute())] if is_session_file(path.absolute()) else None


@contextmanager
def _connected(database: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"{database}: not readable as a database of opencode ({error})") from error


def _from_database(database: Path, session_id: str) -> Transcript:
    log = Log(f"{database}#{session_id}")

    def entries(connection: sqlite3.Connection) -> Iterator[tuple[str, Json]]:
        for key, data in connection.execute(_MESSAGES, (session_id,)):
            place, entry = f"{log.name}, message {key}", None
            with log.reading(place):
                parts = [loads(part) | {"id": part_id} for part_id, part in connection.execute(_PARTS, (key,))]
                entry = {"info": loads(data) | {"id": key}, "parts": parts}
            if entry:
                yield place, entry

    with _connected(database) as connection, reading(log.name):
        if not (row := connection.execute(_SESSION, (session_id,)).fetchone()):
            raise InputError(f"{database} has no session {session_id}")
        directory, parent, revert = row
        log.entries = entries(connection)
        info = {"id": session_id, "directory": directory, "parentID": parent, "revert": revert and loads(revert)}
        return read_session(info, log)


def _from_files(session_file: Path) -> Transcript:
    storage, log = session_file.parents[2], Log(str(session_file))

    def entries() -> Iterator[tuple[str, Json]]:
        # Ids grow with time.
        for file in sorted((storage / "message" / session_file.stem).glob("*.json")):
            entry = None
            with log.reading(str(file)):
                parts = sorted((storage / "part" / file.stem).glob("*.json"))
                entry = {"info": _json_in(file), "parts": [_json_in(part) for part in parts]}
            if entry:
                yield str(file), entry

    log.entries = entries()
    with reading(log.name):
        return read_session(_json_in(session_file), log)


def _json_in(file: Path) -> Json:
    value: Json = parse_json(str(file), read_bytes(file))
    return value
