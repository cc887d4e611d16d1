"""What a call is for, and what it is aimed at. Calls are known by their shape wherever that tells enough."""

import re
from enum import StrEnum
from functools import lru_cache

from cortex.model.conversation import Call
from cortex.model.memo import per_call

PATH_KEYS = ("file_path", "filepath", "path", "notebook_path", "target_file", "absolute_path", "filename")
READS_FILE = re.compile(r"read|view|open", re.IGNORECASE)
ALTERS_FILE = re.compile(r"write|create|edit|insert|append|replace|patch|delete|move|rename", re.IGNORECASE)
PATCHED_FILE = re.compile(r"^\*\*\* (Update|Add|Delete) File: (.+)\n?", re.MULTILINE)

_TARGET_KEYS = ("file_path", "filepath", "path", "command", "cmd", "pattern", "query", "url")
_PARAMETER = re.compile(r"<parameter=(\w+)>((?:(?!</?parameter).)*)</parameter>", re.DOTALL)
_FENCED = re.compile(r"^```\w*\n(.*?)(?:^```|\Z)", re.DOTALL | re.MULTILINE)
_FENCE_ENDS = re.compile(r"\A```\w*\n|\n```\s*\Z")
_INSTRUCTION_FILE = re.compile(r"\b(SKILL|AGENTS|CLAUDE)\.md\b")
_INSTRUCTION_CALL_CHARS = 300
# Such a command names an instruction file without showing it.
_MENTIONS_FILES = re.compile(r"(?:rg|grep|find|ls|wc|git (?:add|diff|log|status))\b[^;\n]*$")
_COMMITS = re.compile(r"(?:^|[;&|] *)git (?:-[Cc] \S+ )*commit\b", re.MULTILINE)
_QUOTED = re.compile(r"""'[^']*+'?|"(?:[^"\\]|\\.)*+"?""", re.DOTALL)
_SHELL_SEPARATOR = re.compile(r"&&|\|\|?|[;\n]")
_LOOKING_PROGRAM = re.compile(
    r"(?:cd|pwd|echo|printf|true|cat|nl|head|tail|sed -n|grep|rg|ls|find|fd|tree|wc|sort|uniq|cut|awk|jq|which|diff"
    r"|test|stat|file"
    r"|git (?:-C \S+ |--no-pager )*(?:diff|show|log|status|grep|blame|ls-files|ls-tree|rev-parse))(?:\s|$)"
)
_CHANGES_FOLDER = re.compile(r"cd (\S+) && ")
_REDIRECTS = re.compile(r"(?<![\d&])>(?! */dev/null)")


class CallKind(StrEnum):
    READ = "read"
    """Shows one file."""
    SEARCH = "search"
    """Only looks: a search, a listing, or a shell command made of such programs."""
    EDIT = "edit"
    COMMAND = "command"
    COMMIT = "commit"
    WAIT = "wait"
    """Fetches more output of a command that an earlier call started."""
    SUB_AGENT = "sub-agent"
    PLAN = "plan"
    TODO = "to-do"
    QUESTION = "question"
    OTHER = "other"


_LONGEST_NAME = 256
_NO_LETTER = re.compile(r"[^a-z]")
_WRITES_TODOS = re.compile(r"todowrite|writetodos|updateplan|updatetodo")
# By a tool's name without case or separators.
_NAMED_KINDS = (
    (CallKind.QUESTION, re.compile(r"askuser|askfollowup|^question$|requestuserinput")),
    (CallKind.PLAN, re.compile(r"planmode|planexit")),
    (CallKind.TODO, re.compile(r"todowrite|writetodos|updateplan|updatetodo|^task(?:create|update|list)$|todoread")),
    (CallKind.SUB_AGENT, re.compile(r"^(?:task|agent|newtask)$|(?:sub|spawn|wait|delegateto)agent")),
    (CallKind.WAIT, re.compile(r"writestdin|bashoutput|taskoutput")),
    (CallKind.SEARCH, re.compile(r"^(?:grep|glob|ls|find|list)$|grepsearch|(?:search|list)(?:file|dir)|toolsearch")),
)


def _plain_name(name: str) -> str:
    return _NO_LETTER.sub("", name.lower())


@lru_cache(maxsize=1_024)
def _kind_by_name(name: str) -> CallKind | None:
    plain = _plain_name(name)
    return next((kind for kind, pattern in _NAMED_KINDS if pattern.search(plain)), None)


@per_call
def arguments_of(call: Call) -> list[tuple[str, str]]:
    """Each value under its key in lower case, also of a call that was written in the assistant's text."""
    in_text = _PARAMETER.findall(call.arguments) if call.arguments.startswith("<function=") else []
    return [(key.lower(), value) for key, value in in_text or call.fields()]


def argument(call: Call, *keys: str) -> str:
    """The value of the first of these keys that the call has."""
    fields = arguments_of(call)
    return next((value for wanted in keys for key, value in fields if key == wanted), "")


@per_call
def path_of(call: Call) -> str:
    return argument(call, *PATH_KEYS)


def patch_of(call: Call) -> str:
    return next((value for _, value in arguments_of(call) if "*** Begin Patch" in value), "")


def command_argument(call: Call) -> str:
    """A shell's command, or the verb of a file tool that has several."""
    words = [value for key, value in arguments_of(call) if key in ("command", "cmd")]
    # A list is a program with its arguments, or a shell with its script.
    is_script = len(words) == 3 and words[1] in ("-c", "-lc")
    return words[-1] if is_script else " ".join(words)


@per_call
def command_of(call: Call) -> str:
    """The shell command that the call runs, if it runs one."""
    if call.freeform and call.arguments.startswith("```"):
        return _FENCED.findall(call.arguments + "\n")[-1].strip() if _FENCED.search(call.arguments) else ""
    return "" if path_of(call) else command_argument(call)


@per_call
def target_of(call: Call) -> str:
    """The file, command or query that a call names; failing those, all of its values."""
    fields = arguments_of(call)
    by_key = dict(reversed(fields))
    named = " ".join(by_key[key] for key in _TARGET_KEYS if key in by_key)
    text = named or " ".join(value for _, value in fields)
    if "*** " in text and (patched := PATCHED_FILE.findall(text)):
        text = " ".join(path for _, path in patched)
    return _FENCE_ENDS.sub("", text) if "```" in text else text


def split_folder(command: str) -> tuple[str, str]:
    """The folder that a command first changes to, and the rest of it."""
    found = _CHANGES_FOLDER.match(command)
    return (found[1], command[found.end() :]) if found else ("", command)


def programs_of(command: str) -> list[str]:
    """The simple commands of a shell command, without their quoted arguments."""
    return [piece.strip() for piece in _SHELL_SEPARATOR.split(_QUOTED.sub("''", command)) if piece.strip()]


def _only_looks(command: str) -> bool:
    return all(_LOOKING_PROGRAM.match(program) and not _REDIRECTS.search(program) for program in programs_of(command))


@per_call
def kind_of(call: Call) -> CallKind:
    if kind := _kind_by_name(call.name[:_LONGEST_NAME]):
        return kind
    if path_of(call):
        verb = command_argument(call) or call.name
        if READS_FILE.search(verb):
            return CallKind.READ
        return CallKind.EDIT if ALTERS_FILE.search(verb) else CallKind.OTHER
    if patch_of(call):
        return CallKind.EDIT
    if not (command := command_of(call)):
        return CallKind.OTHER
    if _COMMITS.search(command):
        return CallKind.COMMIT
    return CallKind.SEARCH if _only_looks(command) else CallKind.COMMAND


def is_plan(call: Call) -> bool:
    return kind_of(call) is CallKind.PLAN


def writes_todo_list(call: Call) -> bool:
    """The call gives the whole list, so that the newest such call is all that a reader needs."""
    return bool(_WRITES_TODOS.search(_plain_name(call.name)))


def loads_instructions(call: Call) -> bool:
    if "skill" in _plain_name(call.name):
        return True
    arguments = call.arguments
    if len(arguments) >= _INSTRUCTION_CALL_CHARS or ".md" not in arguments or not _INSTRUCTION_FILE.search(arguments):
        return False
    if command := command_of(call):
        return not all(_MENTIONS_FILES.match(it) for it in command.split(" && ") if _INSTRUCTION_FILE.search(it))
    return kind_of(call) not in (CallKind.SEARCH, CallKind.EDIT)
