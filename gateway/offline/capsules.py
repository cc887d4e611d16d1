"""The files and storage around capsules, which themselves do no I/O."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archive.pointer import pointers_in
from archive.sql import StorageError
from capsule import continuation
from capsule.continuation import Capsule
from capsule.enrich import enrich
from capsule.extract import extract
from capsule.passages import Source
from capsule.pcsf import syntax
from capsule.records import CapsuleError, State
from capsule.render import TITLE, pcsf_prompt
from gateway.errors import GatewayError, InputError
from gateway.files import read_text
from gateway.models import Model
from gateway.transcripts import Transcript, read_transcript

CAPSULE_FILE = "capsule.json"
RESUME_FILE = "resume.md"

_OPENS_JSON = re.compile(r'[\s\[]*\{\s*"')
_MAY_BE_AN_ID = re.compile(r"\w[\w-]+")


@contextmanager
def about(origin: object, error_type: type[GatewayError] = InputError) -> Iterator[None]:
    """Reports a capsule's fault as the command line does, with the file that it concerns."""
    try:
        yield
    except (CapsuleError, StorageError) as error:
        raise error_type(f"{origin}: {error}") from error


def load_transcript(argument: Path | None, last: bool, home: Path | None) -> Transcript:
    """What a TRANSCRIPT argument names: a file, a conversation's id, or with `last` this project's latest."""
    if (argument is None) != last:
        raise InputError("give either a transcript (a file or a conversation id) or --last")
    if argument and (argument.exists() or not _MAY_BE_AN_ID.fullmatch(str(argument))):
        return read_transcript(argument)
    from gateway.offline.conversations import named_conversation

    if argument is None:
        return latest_transcript(home, or_of_no_project=True)
    with about("the archive", GatewayError):
        if transcript := named_conversation(str(argument), home):
            return transcript
    raise InputError(f"{argument}: No such file, and no conversation has this id")


def latest_transcript(home: Path | None, *, or_of_no_project: bool) -> Transcript:
    """This project's latest conversation, and never another project's. Says on standard error which one it is."""
    from gateway.offline.conversations import latest_in_project, latest_of_no_project

    with about("the archive", GatewayError):
        if found := latest_in_project(home):
            print(f"gateway: Taking the {found}.", file=sys.stderr)
        elif or_of_no_project and (found := latest_of_no_project(home)):
            print(f"gateway: Taking the {found}. Its folder is not known.", file=sys.stderr)
        else:
            raise InputError(f"found no conversation of {Path.cwd()} in a client's log or in the archive; name one")
    return found.transcript


def state_of(transcript: Transcript, goal: str | None, masked: bool, model: Model | None) -> tuple[Source, State]:
    if transcript.format == "text" and _OPENS_JSON.match(transcript.messages[0].text):
        raise InputError(f"{transcript.name}: JSON, but not a conversation in any known format")
    source = Source(transcript.messages, masked, transcript.session.git_branch)
    with about(transcript.name):
        state = extract(source, goal)
    return source, enrich(state, source, lambda prompt: model.ask(prompt).text) if model else state


def archive_sources(capsule: Capsule, source: Source, home: Path | None, caller: str | None) -> None:
    """Makes every pointer of the capsule recallable through the gateway of that home."""
    from archive.store import Archive
    from gateway.storage.conversations import touch
    from gateway.storage.databases import HOME_CALLER, databases_of

    scope = caller or HOME_CALLER
    with about("the archive", GatewayError):
        Archive(databases_of(home).archive, scope).put(source.texts().values(), capsule.id, [touch(scope, capsule.id)])


def recallable_capsule(transcript: Transcript, goal: str | None, budget_tokens: int, home: Path | None) -> Capsule:
    """With secrets masked and its sources archived. The budget grows to hold the mandatory records."""
    source, state = state_of(transcript, goal, masked=True, model=None)
    result = continuation.compile_capsule(state, source, budget_tokens)
    while not isinstance(result, Capsule):
        result = continuation.compile_capsule(state, source, result.needed_tokens + budget_tokens)
    archive_sources(result, source, home, caller=None)
    return result


def lost_texts_warning(prompt: str, home: Path | None) -> str:
    """Empty if the prompt points to nothing, or if that home's archive still has its texts."""
    from archive.store import scopes_holding
    from gateway.storage.databases import databases_of, exists

    # The first pointer is the index, which keeps all the other texts for as long as it is stored.
    index = next(iter(pointers_in(prompt)), None)
    if index is None or "\nSEED: " in prompt:
        return ""
    try:
        archive = databases_of(home).archive
        if exists(archive) and scopes_holding(archive, index):
            return ""
    except (StorageError, GatewayError) as error:
        return f"Could not check that the texts which this capsule points to are still archived: {error}"
    return (
        "The texts that this capsule points to are not in the archive, so a model cannot recall them. They were "
        "deleted (by retention, the quota or `archive forget`), or never stored in this home. The capsule's own text "
        "still works. To store them, run `gateway capsule compile` on the transcript again."
    )


def _read(path: Path) -> str:
    return read_text(path / CAPSULE_FILE if path.is_dir() else path)


def read_capsule(path: Path) -> Capsule:
    """A continuation capsule, from its file or its folder."""
    with about(path):
        return continuation.parse(_read(path))


def resume_prompt(path: Path) -> str:
    """The opening prompt for a capsule of either kind. A damaged capsule is refused; `resume.md` is taken as edited."""
    text = _read(path)
    if text.startswith(TITLE):
        return text
    with about(path, GatewayError):
        if not text.lstrip().startswith("{"):
            return pcsf_prompt(str(syntax.parse(text)))
        capsule = continuation.parse(text)
        if capsule != capsule.sealed():
            raise CapsuleError(f"changed since it was compiled; to amend a handover, edit and pass its {RESUME_FILE}")
        return capsule.prompt
