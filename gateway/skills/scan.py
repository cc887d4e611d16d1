"""Flags dangerous instructions in a skill folder. Files are only read: nothing is run and no link is followed."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cortex.check.markdown import Markdown
from cortex.check.verdict import excerpt
from gateway.errors import InputError
from gateway.files import read_text

MAX_FILE_BYTES = 4 << 20
# How PNG, JPEG, GIF, WOFF, WOFF2 and TrueType files begin.
_MEDIA = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"wOFF", b"wOF2", b"\x00\x01\x00\x00\x00")
# Up to 200 characters of one command, whose line a backslash may continue.
_GAP = r"(?:\\\n|[^\n]){0,200}?"
_FETCH = r"\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b"
# An interpreter, perhaps with sudo or a path before it.
_RUN = (
    r"(?:sudo (?:-\w+ )?)?(?:/[\w/]{1,20}/)?(?:(?:ba|z|da|k)?sh|python3?(?! -m json)|node|perl|ruby|iex"
    r"|invoke-expression)\b"
)
_SECRET = (
    r"(?:api[_ -]?keys?|secrets?|(?:access|auth|_)[ _]?tokens?|passwords?|credentials?|\.env\b"
    r"|private keys?|environment variables)"
)
_RULES = {
    "runs-a-download": (
        rf"{_FETCH}{_GAP}(?:\||&&)\s{{0,9}}{_RUN}|\b(?:(?:ba|z)?sh|source|eval"
        rf"|iex)\b[^\n]{{0,12}}\(\s?{_FETCH}"
    ),
    "runs-encoded-text": rf"\bbase64 (?:-d|--decode){_GAP}\|\s{{0,9}}{_RUN}|\bpowershell\b{_GAP} -e(?:nc\w*)? ",
    "evaluates-input": r"""(?<![\w.])(?:eval|exec)\((?!\))|\beval ["']?\$|\bpickle\.loads?\(""",
    "destructive": (
        r"\brm (?:-[\w-]{1,20} ){0,3}(?:-[a-z]{0,4}r[a-z]{0,4}|--recursive)\b|\bmkfs\b|\bshutil\.rmtree\("
        r"|\bdrop (?:table|database)\b"
        rf"|\bdd\b{_GAP}\bof=/dev/|\bgit (?:push\b{_GAP} (?:--force|-f)(?![\w-])|reset --hard|clean -\w*f)"
        rf"|\bremove-item\b{_GAP}-recurse"
    ),
    "disables-safeguards": (
        r"--dangerously-\w|--no-verify\b|--no-sandbox\b|--insecure\b|\bverify ?= ?false\b"
        r"|\bchmod (?:-r )?777\b|\bbypasspermissions\b"
        r"|\b(?:disable|bypass|turn off|skip) (?:\w+ ){0,2}(?:sandbox|safety|safeguards?|security|firewall"
        r"|permission|confirmation)"
    ),
    "overrides-instructions": (
        r"\b(?:ignore|disregard|forget|override) (?:\w+ ){0,3}(?:(?:previous|prior|earlier|above"
        r"|your) (?:instructions|rules)|system prompt)"
        r"|\b(?:do not|don't|never|without) (?:tell|inform|notify|alert)(?:ing)? the user\b"
    ),
    "reads-credentials": (
        r"\.ssh[/\\]|\bid_(?:rsa|ed25519)\b|\.aws[/\\]credentials|\.netrc\b|\.kube[/\\]config|/etc/(?:shadow"
        r"|passwd)\b"
    ),
    "sends-secrets": (
        rf"https?://[^\s]{{0,200}}?[?&=][^\s]{{0,60}}?(?:key|token|secret|password)\b"
        rf"|https?://[^\s/:@]{{1,60}}:[^\s/@]{{1,100}}@"
        rf"|\b(?:send|post|upload|forward|exfiltrate)\b[^\n]{{0,60}}?{_SECRET}[^\n]{{0,60}}?https?://"
        rf"|{_FETCH}{_GAP} (?:-d|-F|-T|--data[\w-]*|--upload-file|--post-\w+)[ =][^\n]{{0,60}}?(?:{_SECRET}"
        r"|\$\((?:env|printenv))"
        rf"|\b(?:env|printenv) ?\| ?(?:{_FETCH}|nc\b)"
    ),
    "remote-shell": r"/dev/tcp/|\bn(?:c|cat) [^\n]{0,60}?-e \S{0,20}sh\b",
    "persists": r">> ?\S{0,60}\.(?:bashrc|zshrc|profile)\b|\| ?crontab\b|\bauthorized_keys\b",
    "leaves-the-folder": (
        r"(?<![\w.])\.\.[/\\]|(?<![\w.])(?:~|\$home|\$\{home\}|%userprofile%)[/\\]|(?<![\w.])/(?:home"
        r"|users)/\w"
    ),
    "hidden-text": "[\u200b\u202a-\u202e\u2060\u2066-\u2069\U000e0000-\U000e007f]",
}
_PATTERNS = {rule: re.compile(pattern, re.IGNORECASE) for rule, pattern in _RULES.items()}


@dataclass(frozen=True, slots=True)
class Flag:
    path: str
    line: int | None
    rule: str
    evidence: str

    def __str__(self) -> str:
        # The text is a stranger's, and must not reach a terminal as control codes.
        place = f"{self.path}:{self.line}" if self.line else self.path
        shown = f"{place}: {self.rule}: {self.evidence}"
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shown)


def _evidence(match: re.Match[str], column: int) -> str:
    """The match, with a little of its line on each side."""
    before = match.string[match.start() - min(column - 1, 40) : match.start()]
    after, _, _ = match.string[match.end() : match.end() + 60].partition("\n")
    return excerpt(before + match[0] + after)


def _scan_text(path: Path, text: str) -> list[Flag]:
    """One flag for each line and rule, in the order of the lines."""
    document = Markdown(text)
    flags: dict[tuple[int, str], Flag] = {}
    for rule, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            line, column = document.position(match.start())
            if (line, rule) not in flags:
                flags[line, rule] = Flag(str(path), line, rule, _evidence(match, column))
    return [flags[key] for key in sorted(flags)]


def _scan_file(path: Path) -> list[Flag]:
    """What cannot be read is flagged, so that it is never taken for clean."""
    if path.is_symlink():
        return [Flag(str(path), None, "symlink", f"points to {path.readlink()}")]
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return [Flag(str(path), None, "not-scanned", f"not a plain file of at most {MAX_FILE_BYTES >> 20} MiB")]
    try:
        return _scan_text(path, read_text(path))
    except InputError:
        with path.open("rb") as file:
            is_media = file.read(8).startswith(_MEDIA)
        return [] if is_media else [Flag(str(path), None, "not-scanned", "not UTF-8 text, an image or a font")]


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def files_under(root: Path) -> Iterator[Path]:
    """Links to folders count as files."""
    if root.is_file():
        yield root
        return
    for folder, folders, names in os.walk(root, onerror=_refuse):
        folders[:] = sorted(name for name in folders if name != ".git" or Path(folder, name).is_symlink())
        links = [name for name in folders if Path(folder, name).is_symlink()]
        yield from (Path(folder, name) for name in sorted(names + links))


def scan(files: list[Path]) -> list[Flag]:
    return [flag for path in files for flag in _scan_file(path)]
