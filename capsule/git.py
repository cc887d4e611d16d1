"""The repository as the conversation last saw it. Nothing here runs git."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from capsule.passages import Source, clip, one_line
from capsule.records import Exactness, Kind, Record
from capsule.render import split_path
from capsule.rounds import Step
from cortex.agents.actions import Action
from cortex.agents.calls import argument, split_folder
from cortex.agents.material import changes_by_file
from cortex.agents.tags import without_authority

_GIT = re.compile(r"\bgit ")
_STATUS = re.compile(r"(?:cd \S+ && )?git (?:-C \S+ )?status[^;&|\n]*")
_PUBLISHES = re.compile(r"\b(?:git (?:-C \S+ )?push|gh pr (?:create|merge))\b")
_REWRITES = re.compile(r"\bgit (?:-[Cc] \S+ )*(?:rebase|reset --(?:hard|soft)|commit\b[^\n]*--amend)\b")
_FINISHES = re.compile(r"\bgit (?:-[Cc] \S+ )*(?:rebase|merge|cherry-pick) --continue\b")
_PUBLISHED = re.compile(r" -> |/pull/\d|up.to.date|merged", re.IGNORECASE)
_BRANCH = re.compile(r"^(?:On branch |Switched to (?:a new )?branch ')([^\s']+)", re.MULTILINE)
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|]+)"""
_WORKTREE = re.compile(
    rf"(?:^|[;&|] *)git (?:-C (?P<folder>{_WORD}) )?worktree (?P<verb>add|remove) "
    rf"(?:(?:-[bB]|--reason) {_WORD} |-\S+ )*+(?P<path>{_WORD})",
    re.MULTILINE,
)
_COMMITS_IN = re.compile(rf"\bgit -C ({_WORD}) commit\b")
_ROOTED = re.compile(r"[/~$]|[A-Za-z]:")
_ADVICE = '(use "git'
_OUTPUT_CHARS = 400


def commits(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """Each commit's message, with the hash where git printed it."""
    for step in steps:
        commit = step.action.commit
        if not step.output or not commit:
            continue
        if commit.message:
            quotes = [step.call.quote(source.mask(commit.message))]
            if commit.hash:
                quotes.append(step.output.quote(commit.hash))
            yield Record(Kind.COMMIT, tuple(quotes), Exactness.EXACT)
        elif commit.confirmation:
            yield Record(Kind.COMMIT, (step.output.quote(source.mask(commit.confirmation)),), Exactness.EXACT)


def git_state(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """The branch and its folder, what was edited and published since the last commit, and a still current status."""
    steps = [step for step in steps if step.output]
    if branch := source.git_branch or _last_branch(steps):
        yield _note(source, f"Branch: {branch}", mandatory=True)
    yield from _folders(source, steps)
    commit_places = [at for at, step in enumerate(steps) if step.action.commit]
    since_commit = steps[commit_places[-1] :] if commit_places else steps
    last_clean = max((at for at, step in enumerate(since_commit) if _leaves_no_changes(step.action)), default=0)
    if commit_places and (edited := changes_by_file(step.action for step in since_commit[last_clean + 1 :])):
        names = ", ".join(dict.fromkeys(split_path(path)[1] for path in edited))
        yield _note(source, f"Changed after the last commit: {names}", mandatory=False)
    elif not commit_places and any(step.action.changes for step in steps):
        yield _note(source, "The conversation shows no commit of its changes.", mandatory=False)
    if commit_places and any(_REWRITES.search(step.action.command) for step in steps[commit_places[0] :]):
        yield _note(source, "Commits were amended, rebased or reset, so a hash below may be outdated.", mandatory=False)
    yield from _current_status(source, since_commit)
    yield from _last_publication(source, since_commit)
    if commit_places and not any(_PUBLISHES.search(step.action.command) for step in since_commit):
        yield _note(source, "The conversation shows no push after its last commit.", mandatory=False)


def _leaves_no_changes(action: Action) -> bool:
    if action.failed or not _GIT.search(action.command):
        return False
    if _STATUS.fullmatch(action.command) and all(line.startswith("## ") for line in action.output.lines):
        return True
    return bool(_FINISHES.search(action.command)) or "working tree clean" in action.output.text


def _folders(source: Source, steps: Sequence[Step]) -> Iterator[Record]:
    """Where the work is, as the paths of changed files may be those of another checkout."""
    worktree = _last_worktree(steps)
    if worktree:
        yield _note(source, f"Worktree added: {worktree}", mandatory=True)
    commit = next((step for step in reversed(steps) if step.action.commit), None)
    if not commit:
        return
    named = _COMMITS_IN.search(commit.action.command)
    folder = _folder_of(commit, named[1] if named else "")
    if not _ROOTED.match(folder):
        return
    place = "that worktree" if folder == worktree else folder
    text = f"The last commit was made in {place}"
    latest = _folder_of(steps[-1])
    has_left = bool(_ROOTED.match(latest)) and not f"{latest}/".startswith(f"{folder}/")
    if has_left:
        text += f", but the last call ran in {latest}. Check which folder to edit."
    yield _note(source, text, mandatory=has_left)


def _folder_of(step: Step, *further: str) -> str:
    """Where the command ran, and then each further path from there. Empty if the call does not say."""
    folder = ""
    for written in (argument(step.action.call, "workdir", "cwd"), split_folder(step.action.command)[0], *further):
        if path := written.strip("\"'"):
            folder = path if _ROOTED.match(path) else posixpath.normpath(posixpath.join(folder, path))
    return folder.rstrip("/")


def _last_worktree(steps: Sequence[Step]) -> str:
    """The newest that was added and not removed."""
    # By name, because a later command may spell the path in another way.
    paths: dict[str, str] = {}
    for step in steps:
        for found in _WORKTREE.finditer(step.action.command):
            if step.action.failed or step.action.is_refused:
                break
            path = _folder_of(step, found["folder"] or "", found["path"])
            name = split_path(path)[1]
            paths.pop(name, None)
            if found["verb"] == "add":
                paths[name] = path
    return next(reversed(paths.values()), "")


def _note(source: Source, text: str, mandatory: bool) -> Record:
    summary = clip(one_line(without_authority(source.mask(text))), _OUTPUT_CHARS)
    return Record(Kind.GIT, (), Exactness.REGENERABLE, mandatory=mandatory, summary=summary)


def _last_branch(steps: Sequence[Step]) -> str:
    for step in reversed(steps):
        action = step.action
        # One command may commit on a branch and then leave it.
        after_commit = action.output.text
        if action.commit and action.commit.confirmation:
            after_commit = after_commit.rpartition(action.commit.confirmation)[2]
        if _GIT.search(action.command) and (named := _BRANCH.findall(after_commit)):
            return str(named[-1])
        if action.commit and action.commit.branch:
            return action.commit.branch
    return ""


def _with_output(source: Source, step: Step, lines: Sequence[str]) -> Record:
    quotes = (step.quote_call(source), *step.quote_lines(source, lines, _OUTPUT_CHARS))
    return Record(Kind.GIT, quotes, Exactness.REGENERABLE)


def _current_status(source: Source, steps: Sequence[Step]) -> list[Record]:
    for step in reversed(steps):
        action = step.action
        if _STATUS.fullmatch(action.command) and not action.failed and action.output.lines:
            return [_with_output(source, step, [line for line in action.output.lines if not line.startswith(_ADVICE)])]
        if action.changes or action.commit or _PUBLISHES.search(action.command):
            break
    return []


def _last_publication(source: Source, steps: Sequence[Step]) -> list[Record]:
    for step in reversed(steps):
        action = step.action
        if _PUBLISHES.search(action.command) and not action.failed:
            lines = [line for line in action.output.lines if _PUBLISHED.search(line)]
            if quotes := step.quote_lines(source, lines[-2:], _OUTPUT_CHARS):
                return [Record(Kind.GIT, quotes, Exactness.REGENERABLE)]
    return []
