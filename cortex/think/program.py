"""A program holds every sentence of its task. The outline that goes into a prompt beside the task is bounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cortex.check.markdown import Markdown
from cortex.check.verdict import excerpt
from cortex.think.reading import Statement, statements_of, without_asides
from cortex.think.wording import Section, asks, assigns_the_task, demands_exact_format, section_of_sentence

MAX_ITEMS = 6
MAX_ITEM_CHARS = 240
_MAX_OUTLINED_CHARS = 20_000
_MIN_WORDS = 20
_MIN_DEMANDS = 2
_GENERAL_STOP = "When everything is delivered and the checks hold. Name any that you could not make."
_OUTLINE_HEAD = (
    "An outline of the task, made automatically. Work from it without repeating it; the task itself prevails."
)


def _listed(title: str, items: Sequence[str]) -> list[str]:
    indented = (item.replace("\n", "\n  ") for item in items)
    return [f"{title}:", *(f"- {item}" for item in indented)] if items else []


def _shortened(items: Sequence[str]) -> tuple[str, ...]:
    return tuple(excerpt(item, MAX_ITEM_CHARS) for item in items[:MAX_ITEMS])


@dataclass(frozen=True)
class Program:
    objective: str
    context: tuple[str, ...]
    """Whatever fits no other part."""
    constraints: tuple[str, ...]
    deliverables: tuple[str, ...]
    checks: tuple[str, ...]
    stop: str
    left_out: int
    """Demands that the outline has no room for."""
    suppressed: str | None
    """Why no outline is added to a prompt."""

    def prose(self) -> str:
        return "\n".join(
            [
                f"Objective: {self.objective}",
                *_listed("Context", self.context),
                *_listed("Constraints", self.constraints),
                *_listed("Deliver", self.deliverables),
                *_listed("Check", self.checks),
                f"Stop: {self.stop}",
            ]
        )

    def outline(self) -> str:
        """For a prompt that also holds the whole task."""
        short = replace(
            self,
            objective=excerpt(self.objective, MAX_ITEM_CHARS),
            context=(),
            constraints=_shortened(self.constraints),
            deliverables=_shortened(self.deliverables),
            checks=_shortened(self.checks),
            stop=excerpt(self.stop, MAX_ITEM_CHARS),
        )
        lines = [_OUTLINE_HEAD, short.prose().replace("</task-outline", "</ task-outline")]
        if self.left_out:
            lines.append(f"The task makes {self.left_out} more demands, which hold too.")
        return "\n".join(["<task-outline>", *lines, "</task-outline>"])


def _objective(statements: Sequence[Statement]) -> Statement | None:
    unsorted = [each for each in statements if each.section is None]
    candidates = [each for each in statements if each.section is Section.OBJECTIVE]
    candidates += [each for each in unsorted if assigns_the_task(each.text)]
    candidates += [each for each in unsorted if asks(each.text)]
    return next(iter(candidates or unsorted or statements), None)


def _why_no_outline(task: str, demands: int) -> str | None:
    """Scaffolding harms easy tasks and exact formats."""
    if demands_exact_format(task):
        return "the task demands an exact output format"
    if len(task.split()) < _MIN_WORDS or demands < _MIN_DEMANDS:
        return "the task is trivial"
    return None


def compile_program(task: str) -> Program:
    """Puts each sentence of the task, whole, into exactly one part."""
    statements = statements_of(task)
    objective = _objective(statements)
    found: dict[Section, list[str]] = {section: [] for section in Section}
    for statement in statements:
        section = Section.OBJECTIVE if statement is objective else statement.section
        found[section or section_of_sentence(statement.text)].append(statement.text)
    lists = [found[section] for section in (Section.CONSTRAINTS, Section.DELIVERABLES, Section.CHECKS)]
    general_check = "Hold the result to the objective."
    if found[Section.CONSTRAINTS]:
        general_check = "Hold the result to the objective and to each constraint."
    return Program(
        objective=" ".join(found[Section.OBJECTIVE]),
        context=tuple(found[Section.CONTEXT]),
        constraints=tuple(found[Section.CONSTRAINTS]),
        deliverables=tuple(found[Section.DELIVERABLES]),
        checks=tuple(found[Section.CHECKS]) or (general_check,),
        stop=" ".join(found[Section.STOP]) or _GENERAL_STOP,
        left_out=sum(len(items[MAX_ITEMS:]) for items in lists),
        suppressed=_why_no_outline(without_asides(task), demands=sum(map(len, [*lists, found[Section.STOP]]))),
    )


def _ends_of(task: str) -> str:
    """What is asked stands before or after a long paste."""
    half = _MAX_OUTLINED_CHARS // 2
    head, tail = task[:half], task[-half:]
    prose = "\n".join(piece for piece in Markdown(head).pieces() if isinstance(piece, str))
    return "\n\n".join([prose.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail])


def program_for_proxy(task: str) -> str | None:
    """The outline to add to a task, if it gets one."""
    task = without_asides(task)
    program = compile_program(_ends_of(task) if len(task) > _MAX_OUTLINED_CHARS else task)
    return None if program.suppressed else program.outline()


def prompt_for(task: str) -> str:
    outline = program_for_proxy(task)
    return f"{task.strip()}\n\n{outline}" if outline else task.strip()
