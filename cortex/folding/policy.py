"""Whether to fold. A fold rewrites the cache behind it, so it must repay that or be forced by the window."""

from cortex.folding.fold import Draft
from cortex.folding.limits import FoldLimits
from cortex.folding.pressure import fold_to_fit
from cortex.folding.timing import fold_if_it_pays
from cortex.model.plan import Plan


def decide_fold(draft: Draft, limits: FoldLimits) -> tuple[Draft, str]:
    """Fold as far as the window demands, or else where that pays. Gives the same draft if it does neither, and why."""
    if draft.tokens > limits.hard_limit:
        folded, reason = fold_to_fit(draft, limits)
    else:
        folded, reason = fold_if_it_pays(draft, limits)
    revision, count = folded.revision, len(draft.conversation.rounds)
    if revision.packets:
        changed_from = revision.packets[0].start
        unchanged_to = max((packet.end for packet in draft.plan.packets if packet.end <= changed_from), default=0)
        unspent = revision.unspent or 0  # A fold that the window forced may have cost anything.
        folded = folded.revised(Plan(unchanged_to=unchanged_to, unspent=unspent, recalls_in_text=draft.textual))
    changes_prefix = revision.packets or revision.hidden_from or revision.rounds_with_shown - {count - 1}
    if limits.binds_thinking and changes_prefix:
        folded = folded.revised(Plan(thinking_from=count))
    return folded, reason
