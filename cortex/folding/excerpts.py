"""Results that are sent as other text than their own: too large ones in part, and stubs with what they refer to."""

from collections.abc import Callable, Iterator, Sequence

from archive.pointer import pointer_to
from cortex.agents.actions import Action
from cortex.agents.calls import READS_FILE, CallKind, loads_instructions, target_of
from cortex.agents.files import STUB_CHARS, file_texts, is_stub
from cortex.agents.material import material_of
from cortex.agents.textual import textual_exchange
from cortex.folding.archived import call_record
from cortex.folding.compact import compact_json
from cortex.folding.fold import Draft
from cortex.folding.packet import how_to_recall
from cortex.folding.pins import instructions_in, is_protected
from cortex.model.conversation import Call, Round
from cortex.model.memo import per_round
from cortex.model.plan import Place, Plan, place
from cortex.settings.tuning import Tuning
from cortex.text.tokens import estimate_tokens

_SANDBOX_PREVIEW_CHARS = 4_000
_CUT_CHARS = 300
_CUT_TOKENS = 140  # With the line that marks the gap.


def _outputs(round_: Round, textual: bool) -> Iterator[tuple[Place, Call, str]]:
    """Each result's place, call and text."""
    if textual and (exchange := textual_exchange(round_)):
        yield place(round_, 0, 0), exchange.call, exchange.result.text
    calls = {id(result): call for call, result in round_.exchanges}
    for at, message in enumerate(round_.inputs):
        for position, part in enumerate(message.parts):
            if id(part) in calls:
                yield place(round_, at, position), calls[id(part)], getattr(part, "text", "")


def head_and_tail(text: str, chars: int, textual: bool) -> str:
    """About `chars` of the text, cut between lines where it has any, with the gap marked in place."""
    head, tail = text[: chars * 2 // 3], text[len(text) - chars // 3 :]
    head = head[: head.rfind("\n") + 1] or head
    tail = tail[tail.find("\n") + 1 :] or tail
    first, last = head.count("\n") + 1, text.count("\n", 0, len(text) - len(tail) - 1) + 1
    pointer = pointer_to(text)
    # No line number leads to the middle of a line.
    inside_line = f", and goes on at id {pointer}@{len(head)}" if head and not head.endswith("\n") else ""
    gap = (
        f"[Gateway: lines {first}-{last} ({len(text) - len(head) - len(tail):,} characters) are not shown. "
        f"The whole result is intact as {pointer}{inside_line}; to read on, {how_to_recall(textual)}.]"
    )
    return f"{head.removesuffix(chr(10))}\n{gap}\n{tail}"


def _shortened(draft: Draft, numbers: list[int], shorten: Callable[[Call, str], str]) -> Draft:
    shown, texts = {}, []
    for number in numbers:
        for name, call, text in _outputs(draft.conversation.rounds[number], draft.textual):
            if len(shorter := shorten(call, text)) < len(draft.plan.shown.get(name, text)):
                shown[name] = shorter
                texts.append(text)
    return draft.revised(Plan(shown=shown), texts) if shown else draft


def excerpt_largest(draft: Draft, most_tokens: float) -> Draft:
    def shorten(call: Call, text: str) -> str:
        if (size := estimate_tokens(text) if 2 * len(text) > most_tokens else 0) <= max(most_tokens, 0):
            return text
        return head_and_tail(text, int(len(text) * max(most_tokens, 0) / size / 2), draft.textual)

    large = [span.round for span in draft.spans if span.round is not None and span.tokens > most_tokens]
    return _shortened(draft, large, shorten)


def _stays_whole(action: Action) -> bool:
    """A cut would lose what a packet or a pin keeps, or would save too little."""
    if action.failed or action.report or action.kind is CallKind.TODO or action.result.attachments:
        return True
    return loads_instructions(action.call) or len(action.result.text) <= 4 * _CUT_CHARS


@per_round
def _beside_instructions(round_: Round) -> dict[Call, int]:
    """In a round that loaded instructions, the other calls with long results, and the tokens that a cut would save."""
    if not instructions_in(round_):
        return {}
    others = [action for action in material_of(round_, textual=False).actions if not _stays_whole(action)]
    return {action.call: estimate_tokens(action.result.text) - _CUT_TOKENS for action in others}


def _instruction_rounds(draft: Draft, numbers: Sequence[int], excluded: Sequence[str]) -> list[Round]:
    """Those that a fold of `numbers` passes over."""
    folded = set(numbers)
    passed = [it for it in draft.conversation.rounds[draft.plan.frontier : numbers[-1]] if it.number not in folded]
    passed = [it for it in passed if it.number not in draft.conversation.tied_rounds]
    return [it for it in passed if _beside_instructions(it) and not is_protected(it, excluded)]


def tokens_beside_instructions(draft: Draft, numbers: Sequence[int], excluded: Sequence[str]) -> int:
    """About what `cut_beside_instructions` would remove."""
    return sum([sum(_beside_instructions(it).values()) for it in _instruction_rounds(draft, numbers, excluded)])


def cut_beside_instructions(draft: Draft, numbers: Sequence[int], excluded: Sequence[str]) -> Draft:
    """A round that loaded instructions stays, but what its other calls gave is as old as the rounds around it."""
    rounds = _instruction_rounds(draft, numbers, excluded)
    calls = {call for round_ in rounds for call in _beside_instructions(round_)}

    def shorten(call: Call, text: str) -> str:
        return head_and_tail(text, _CUT_CHARS, draft.textual) if call in calls else text

    return _shortened(draft, [round_.number for round_ in rounds], shorten)


def on_arrival(draft: Draft, tuning: Tuning) -> Draft:
    """Only the newest results are touched, before their first sending, so no cached prefix changes."""

    def shorten(call: Call, text: str) -> str:
        threshold = tuning.sandbox_read if READS_FILE.search(call.name) else tuning.sandbox_general
        if tuning.sandbox and len(text) > threshold:
            return head_and_tail(text, min(threshold // 2, _SANDBOX_PREVIEW_CHARS), draft.textual)
        # An edit must match a file's layout.
        return compact_json(text) if tuning.compact_json and not file_texts(call, text, failed=False) else text

    newest = draft.conversation.rounds[-1]
    if not (tuning.sandbox or tuning.compact_json) or is_protected(newest, tuning.exclude_tools):
        return draft
    return draft if instructions_in(newest) else _shortened(draft, [newest.number], shorten)


def _earlier_result(draft: Draft, call: Call) -> str | None:
    """What the same call last gave, if that has been folded."""
    whole, target = {span.round for span in draft.spans}, target_of(call)
    for round_ in reversed(draft.conversation.rounds[:-1]):
        for earlier, result in reversed(round_.exchanges):
            same = earlier.name == call.name and (earlier.value == call.value or target_of(earlier) == target)
            if same and result and not is_stub(result.text):
                was_cut = round_.number in draft.plan.cut_rounds and earlier in _beside_instructions(round_)
                return None if round_.number in whole and not was_cut else result.text
    return None


def restore_referents(draft: Draft) -> Draft:
    """A client that answers a re-read with "unchanged" relies on text that may have been folded."""
    shown = {}
    for name, call, text in _outputs(draft.conversation.rounds[-1], draft.textual):
        if is_stub(text) and name not in draft.plan.shown and (earlier := _earlier_result(draft, call)):
            shown[name] = f"{text}\n[Gateway: that earlier result was archived. Here it is again.]\n{earlier}"
    return draft.revised(Plan(shown=shown)) if shown else draft


def count_refetches(draft: Draft) -> int:
    """Calls of the newest round that fetched again exactly what is in the archive: a cost of folding."""
    outputs = _outputs(draft.conversation.rounds[-1], draft.textual)
    fetched = [pointer_to(call_record(call, text)) for _, call, text in outputs if len(text) > STUB_CHARS]
    return sum(any(pointer in packet.pointers for packet in draft.plan.packets) for pointer in fetched)
