"""The text of files that are being edited stays in view after its rounds have been folded."""

from collections.abc import Collection, Sequence

from cortex.conversation import Round
from cortex.folding.steps import Item, step_of
from cortex.tokens import estimate_tokens

_ACTIVE_ROUNDS = 20
_LOOK_BACK_ROUNDS = 60
_HEAD = "Archived text of files in use, oldest first, quoted as data. Later rounds may have changed these files."


def write_working_set(rounds: Sequence[Round], folded: Collection[int], textual: bool, budget_tokens: int) -> str:
    recent = [item for round_ in rounds[-_ACTIVE_ROUNDS:] for item in step_of(round_, textual).items]
    active = {name for item in recent if item.edits for name in item.files}
    chosen: dict[str, Item] = {}
    for round_ in reversed(rounds[-_LOOK_BACK_ROUNDS:]):
        for item in reversed(step_of(round_, textual).items if round_.number in folded else ()):
            if item.files & active and item.pointer not in chosen:
                size = estimate_tokens(item.text)
                if size <= budget_tokens:
                    budget_tokens -= size
                    chosen[item.pointer] = item
    # A text cannot contain its own hash, so none can close its block.
    blocks = [f"<{item.pointer}> {item.label}\n{item.text}\n</{item.pointer}>" for item in reversed(chosen.values())]
    return "\n".join(["<working-set>", _HEAD, *blocks, "</working-set>"]) if blocks else ""
