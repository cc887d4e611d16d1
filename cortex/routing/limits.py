"""How large a prompt may be. Every limit is in estimated tokens."""

import math

from cortex.model.prompt import Prompt
from cortex.routing.route import ModelContext
from cortex.settings.tuning import Tuning

_ESTIMATE_MARGIN = 0.96
_DEFAULT_ANSWER_TOKENS = 4_096


def _room_for_answer(prompt: Prompt, model: ModelContext, window: int) -> float:
    asked = max(prompt.options.max_output_tokens or 0, 0)  # llama.cpp takes -1 for no limit.
    if not asked:
        return min(_DEFAULT_ANSWER_TOKENS, window / 8)
    fixed_tokens = prompt.preamble_tokens + sum([message.tokens for message in prompt.conversation.opening])
    free = window - model.ratio * fixed_tokens
    if model.profile.counts_output_limit and asked < free:
        return asked
    # Clients ask for far more than they use, so the answer gets at most half of what the fixed text leaves.
    return min(asked, max(free / 2, window / 8))


def window_limit(prompt: Prompt, model: ModelContext) -> float:
    """The most that leaves room for the answer."""
    if not model.window:
        return math.inf
    free = model.window - _room_for_answer(prompt, model, model.window)
    return min(free, model.profile.input_limit or math.inf) * _ESTIMATE_MARGIN / model.ratio


def prompt_limit(prompt: Prompt, model: ModelContext, tuning: Tuning) -> float:
    """The most that also keeps to the user's budget."""
    budget = min(model.budget or math.inf, tuning.budget or math.inf)
    return min(window_limit(prompt, model), budget * _ESTIMATE_MARGIN / model.ratio)
