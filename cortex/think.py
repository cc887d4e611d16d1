"""THINK: a short program for a task, made of the task's own words. The same task always gives the same program."""

import re
from dataclasses import dataclass

from cortex.check.markdown import Markdown
from cortex.check.verdict import excerpt

MAX_ITEMS = 6
MAX_ITEM_CHARS = 240
_MAX_TASK_CHARS = 20_000
_MIN_WORDS = 20
_MIN_DEMANDS = 2


def _words(choices: str, opening: bool = False) -> re.Pattern[str]:
    lead = r"^(?:(?:please|then|also|finally|first|now|and|(?:can|could) you),? )*" if opening else r"\b"
    return re.compile(rf"{lead}(?:{choices})\b", re.IGNORECASE)


_ASKS = _words(
    "add|analy[sz]e|build|calculate|choose|compare|compute|convert|create|debug|decide|design|determine|develop|draft"
    "|estimate|evaluate|explain|find|fix|help|implement|investigate|make(?! sure)|migrate|move"
    "|optimi[sz]e|plan|port|prepare"
    "|propose|prove|recommend|refactor|remove|replace|review|rewrite|solve|summari[sz]e|translate|update|write"
    "|(?:i|we) (?:need|want)|your (?:task|job) is",
    opening=True,
)
_DELIVERS = _words(
    "answer|deliver|describe|document|give|include|list|output|produce|provide|report|return|show", opening=True
)
_CHECKS = _words("check|confirm|ensure|make sure|run|test|validate|verify", opening=True)
_PASSES = _words(r"(?:must|should) (?:still |all )?pass")
_LIMITS = _words(
    "must|should|shall|never|only|without|cannot|can't|do not|don't|may not|avoid|keep|at (?:most|least)"
    "|no (?:more|fewer|later|new)"
    r"|within|under \W?\d+|minimum|maximum|limit(?:ed)?|budget|deadline|required?|unless|except|exactly|in sequence"
)
_STOPS = _words(
    "stop (?:when|once|if|after|as soon)|(?:done|finished|complete) (?:when|once)|(?:continue|repeat"
    "|iterate|keep going) until"
)
_LABELS = {
    "objective": _words("objective|goal", opening=True),
    "constraints": _words("constraints?|requirements?|rules?", opening=True),
    "deliverables": _words("deliverables?|outputs?", opening=True),
    "checks": _words("checks?|tests?|verification|acceptance", opening=True),
    "stop": _words("stop|done when|definition of done", opening=True),
}
_EXACT_FORMAT = _words(
    r"nothing else|verbatim|no (?:other|extra|additional) (?:text|words|lines|output)|no (?:explanation"
    r"|commentary|preamble)"
    r"|(?:only|just|valid|raw|strict) (?:json|yaml|xml|csv)|(?:json|yaml|xml|csv) only|json schema"
    r"|exact(?:ly)? (?:th\w+ |following )*format"
    r"|(?:answer|reply|respond|output|return|print)(?: \w+){0,3} (?:exactly|only|json|yaml|xml|csv)"
    r"|(?:one|a single) (?:word|line|number|letter)"
    r"|(?:the following|this) (?:exact )?(?:format|template|schema)"
)
_SLOT_LINE = re.compile(r"^[A-Z][A-Z_\d ]{1,40}: <", re.MULTILINE)
_CLIENT_NOTE = re.compile(r"<(system-reminder|environment_context|user_instructions)>.*?(?:</\1>|\Z)", re.DOTALL)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_ASSIGNS = _words("your (?:task|job|goal) is", opening=True)
_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,3}[.)])\s+")
_HEADING = re.compile(r"#{1,6}\s+(.*)|\**([\w ]{1,30}):?\**:\**\s*(.*)")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[^a-z])|(?<=[。！？])")


@dataclass(frozen=True)
class Program:
    objective: str
    constraints: tuple[str, ...]
    deliverables: tuple[str, ...]
    checks: tuple[str, ...]
    stop: str
    left_out: int
    """Demands of the task that did not fit the bound."""
    suppressed: str | None
    """Why the proxy would not add this program."""

    def prose(self) -> str:
        lines = [f"Objective: {self.objective}"]
        for title, items in (("Constraints", self.constraints), ("Deliver", self.deliverables), ("Check", self.checks)):
            lines += [f"{title}:", *(f"- {item}" for item in items)] if items else []
        if self.left_out:
            lines.append(f"The task makes {self.left_out} more demands, which hold too.")
        return "\n".join([*lines, f"Stop: {self.stop}"])

    def note(self) -> str:
        head = (
            "An outline of the task, made automatically. Work from it without repeating it; the task itself prevails."
        )
        return f"<task-outline>\n{head}\n{self.prose().replace('</task-outline', '</ task-outline')}\n</task-outline>"


def _without_code(task: str) -> str:
    pieces, at = [], 0
    for block in Markdown(task).blocks:
        pieces.append(task[at : block.fence_at])
        at = block.code_at + len(block.code)
    return re.sub(r"(?m)^\s?[`~]{3,}$", "", "\n".join([*pieces, task[at:]]))


def _sentences(task: str) -> list[tuple[str | None, str]]:
    """Each sentence or list item, with the section that a heading or label puts it in."""
    passages: list[tuple[str | None, list[str]]] = []
    section, is_open = None, False
    for line in map(str.strip, _COMMENT.sub("", _without_code(task)).split("\n")):
        heading = _HEADING.fullmatch(line)
        title = (heading[1] or heading[2] or "") if heading else ""
        label = next((name for name, pattern in _LABELS.items() if pattern.match(title)), None)
        if heading and (label or heading[1] is not None):
            section, is_open, line = label, False, heading[3] or ""
        elif item := _ITEM.match(line):
            is_open, line = False, line[item.end() :]
        elif not line and is_open:
            section, is_open = None, False
        if line and is_open and not heading:
            passages[-1][1].append(line)
        elif line:
            passages.append((section, [line]))
            is_open = True
    found = [(section, each.strip()) for section, lines in passages for each in _SENTENCE_BREAK.split(" ".join(lines))]
    return [(section, sentence) for section, sentence in dict.fromkeys(found) if sentence]


def _section_of(sentence: str) -> str | None:
    if _STOPS.search(sentence):
        return "stop"
    if _CHECKS.match(sentence) or _PASSES.search(sentence):
        return "checks"
    if _DELIVERS.match(sentence) or _ASKS.match(sentence) or sentence.endswith("?"):
        return "deliverables"
    return "constraints" if _LIMITS.search(sentence) else None


def compile_program(task: str) -> Program:
    task = _CLIENT_NOTE.sub("", task).strip()
    if len(task) > _MAX_TASK_CHARS:  # What is asked stands before or after a long paste.
        head, tail = task[: _MAX_TASK_CHARS // 2], task[-_MAX_TASK_CHARS // 2 :]
        task = "\n\n".join([_without_code(head).rpartition("\n")[0] or head, tail.partition("\n")[2] or tail])
    sentences, is_exact = _sentences(task), _EXACT_FORMAT.search(task) or _SLOT_LINE.search(task)
    candidates = [sentence for section, sentence in sentences if section == "objective" or _ASSIGNS.match(sentence)]
    candidates += [
        sentence for section, sentence in sentences if not section and (_ASKS.match(sentence) or sentence[-1] == "?")
    ]
    objective = next(iter(candidates), sentences[0][1] if sentences else task)
    found: dict[str | None, list[str]] = {name: [] for name in (None, *_LABELS)}
    for section, sentence in sentences:
        if sentence != objective:
            found[section or _section_of(sentence)].append(excerpt(sentence, MAX_ITEM_CHARS))
    constraints, deliverables, checks, stops = (
        found[name] for name in ("constraints", "deliverables", "checks", "stop")
    )
    demands = len(constraints + deliverables + checks + stops)
    is_trivial = len(task.split()) < _MIN_WORDS or demands < _MIN_DEMANDS
    return Program(
        excerpt(objective, MAX_ITEM_CHARS),
        tuple(constraints[:MAX_ITEMS]),
        tuple(deliverables[:MAX_ITEMS]),
        tuple(checks[:MAX_ITEMS])
        or ("Hold the result to the objective" + " and to each constraint" * bool(constraints) + ".",),
        stops[0] if stops else "When everything is delivered and the checks hold. Name any that you could not make.",
        sum(len(items[MAX_ITEMS:]) for items in (constraints, deliverables, checks)) + len(stops[1:]),
        "the task demands an exact output format" if is_exact else "the task is trivial" if is_trivial else None,
    )


def program_for_proxy(task: str) -> str | None:
    """Scaffolding harms easy tasks and exact formats, so they get none."""
    program = compile_program(task)
    return None if program.suppressed else program.note()


def prompt_for(task: str) -> str:
    return "\n\n".join(filter(None, [task.strip(), program_for_proxy(task)]))
