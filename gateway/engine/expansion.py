"""A chat that was cut to its window asks for something that was left out."""

from dataclasses import replace

from cortex.routing.limits import prompt_limit, window_limit
from cortex.routing.route import Decision, own_history
from cortex.routing.router import select
from gateway.engine.attempts import UpstreamAttempts
from gateway.engine.context import TurnContext
from gateway.engine.steps import SLOW, Stage


class Expansion:
    def __init__(self, context: TurnContext, attempts: UpstreamAttempts) -> None:
        self._context = context
        self._attempts = attempts
        self._wanted: list[str] = []

    @property
    def is_possible(self) -> bool:
        return self._attempts.route.decision is Decision.SELECT

    def expand(self, words: str) -> Stage[bool]:
        """Select again with more of what was missed, or at last send everything. False if neither is left to try."""
        prompt, settings, attempts = self._context.prompt, self._context.settings, self._attempts
        if not self.is_possible:
            return False
        if len(self._wanted) < settings.expansions:
            yield SLOW
            self._wanted.append(words)
            wider = select(prompt, attempts.plan, prompt_limit(prompt, attempts.model, settings), self._wanted)
            if wider.decision is Decision.SELECT and wider.entries != attempts.route.entries:
                attempts.follow(replace(wider, reasons=("the selection was expanded",)))
                return True
        if prompt.tokens > window_limit(prompt, attempts.model):
            return False
        attempts.follow(own_history(prompt, Decision.FALLBACK, "a selection was not enough, so everything was sent"))
        return True
