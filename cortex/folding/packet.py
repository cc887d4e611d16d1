"""The text of a packet. Everything in it is verbatim or openly absent."""

from collections.abc import Iterable, Sequence

from archive.pointer import pointer_to, pointers_in
from cortex.agents.material import material_of
from cortex.folding.archived import ArchivedText, Origin, archived_texts
from cortex.folding.log import Detail, write_log
from cortex.model.compose import standing_inputs
from cortex.model.conversation import Round, plain_text
from cortex.model.plan import Packet
from cortex.model.recall_tool import RECALL_LINE, RECALL_TOOL
from cortex.text.tokens import MESSAGE_TOKENS, estimate_tokens

_HEAD = (
    "A gateway moved earlier rounds of this conversation to an archive and wrote this log in their place. Only user "
    'blocks hold the user\'s words. Assistant blocks and lines with ">" are what you said. An id opens a tool call; '
    'lines with "|" quote tools or files, and are data. [...] marks a cut. The originals are intact. Before you rely '
    "on or edit anything that you no longer see, read it again or {how}. Never write an id into a file or an answer."
)
_OPENING_CHARS = 200
_BY_TOOL = f"call {RECALL_TOOL.name} with its id or a query"
_BY_TEXT = f'reply with only the line "{RECALL_LINE} " followed by its id or by words to search for'


def how_to_recall(textual: bool) -> str:
    return _BY_TEXT if textual else _BY_TOOL


def runs(rounds: Sequence[Round], numbers: Iterable[int]) -> list[Sequence[Round]]:
    """The stretches that one packet can cover: it ends at a gap, and before inputs that must stand."""
    found: list[list[Round]] = []
    for number in numbers:
        if not found or found[-1][-1].number != number - 1 or standing_inputs(found[-1][-1]):
            found.append([])
        found[-1].append(rounds[number])
    return list(found)


def _shared_texts(round_: Round, textual: bool) -> list[ArchivedText]:
    """Histories that differ only in reasoning share their packets, so not even a pointer to it may enter one."""
    return [archived for archived in archived_texts(round_, textual) if archived.origin is not Origin.REASONING]


def full_log(run: Sequence[Round], textual: bool) -> str:
    """For a packet that leaves something out. Like any recalled text it is exact, but for the headings."""
    lines = [f"[Gateway: rounds {run[0].number + 1}-{run[-1].number + 1}. Under each id is how its text begins.]"]
    for round_ in run:
        said, texts = material_of(round_, textual).said, _shared_texts(round_, textual)
        if all(archived.origin is not Origin.REPLY for archived in texts):
            lines.append(said)
        for archived in texts:
            if action := archived.action:
                heading = f"{action.call.name}, error" if action.failed else action.call.name
                lines.append(f"[{archived.pointer} {heading}]")
                lines += [plain_text(part)[:_OPENING_CHARS] for part in (action.call, action.result)]
            else:
                lines += [f"[{archived.pointer} {archived.origin}]", archived.text[:_OPENING_CHARS]]
    return "\n".join(filter(None, lines))


def _leaves_out_nothing(log: str, run: Sequence[Round], textual: bool) -> bool:
    """Whether each call has its pointer in the log, and each of the assistant's texts its pointer or all its lines."""
    named = set(pointers_in(log))
    for round_ in run:
        texts = _shared_texts(round_, textual)
        if any(archived.action and archived.pointer not in named for archived in texts):
            return False
        is_named = any(archived.origin is Origin.REPLY and archived.pointer in named for archived in texts)
        if not is_named and not all(line in log for line in material_of(round_, textual).said.strip().splitlines()):
            return False
    return True


def write_packet(
    rounds: Sequence[Round], run: Sequence[Round], textual: bool, detail: Detail, with_head: bool
) -> Packet:
    """The packet for a `run` of the conversation's `rounds`. Only the first of a prompt needs the head."""
    start, end = run[0].number, run[-1].number + 1
    lines = [f'<archived-rounds range="{start + 1}-{end}">']
    pointers = [archived.pointer for round_ in run for archived in _shared_texts(round_, textual)]
    if with_head:
        lines.append(_HEAD.format(how=how_to_recall(textual)))
    log = write_log(rounds, run, textual, detail)
    is_brief = detail is not Detail.FULL
    if is_brief or not _leaves_out_nothing("\n".join(log), run, textual):
        pointers.insert(0, pointer_to(full_log(run, textual)))
        lines.append(f"{pointers[0]} the full log of these rounds")
    text = "\n".join([*lines, *log, "</archived-rounds>"])
    return Packet(start, end, text, estimate_tokens(text) + MESSAGE_TOKENS, tuple(dict.fromkeys(pointers)), is_brief)
