"""Ask, check, ask again: the one rule for when to stop and which answer to keep. It does no I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, Protocol, Self, TypeVar


class Judged(Protocol):
    """An answer that has been checked."""

    @property
    def needs_retry(self) -> bool:
        """Whether something is wrong that asking again could put right."""

    def objection(self, best: Self | None) -> str | None:
        """Why this answer must not replace the best one so far, or None if it should."""


JudgedT = TypeVar("JudgedT", bound=Judged)
AnswerT = TypeVar("AnswerT")


class NextStep(Enum):
    ACCEPT = auto()
    ASK = auto()
    KEEP_BEST = auto()
    """The best answer has faults, or there is none, and no more may be asked for."""


@dataclass(frozen=True)
class Tried(Generic[AnswerT, JudgedT]):
    answer: AnswerT
    judged: JudgedT
    objection: str | None


@dataclass
class Attempts(Generic[JudgedT]):
    """Promises that `best` never gets worse, and that nothing is asked for once it is acceptable."""

    asks_left: int
    best: JudgedT | None = None

    @property
    def next_step(self) -> NextStep:
        if self.best is not None and not self.best.needs_retry:
            return NextStep.ACCEPT
        return NextStep.ASK if self.asks_left > 0 else NextStep.KEEP_BEST

    def add(self, judged: JudgedT) -> str | None:
        """Spends one ask. Returns the objection to the answer, or None if it is now the best."""
        self.asks_left -= 1
        objection = judged.objection(self.best)
        if objection is None:
            self.best = judged
        return objection

    def run(
        self, ask: Callable[[JudgedT | None], AnswerT | None], check: Callable[[AnswerT], JudgedT]
    ) -> Iterator[Tried[AnswerT, JudgedT]]:
        """The loop for a caller that can block. `ask` gets the best answer so far, and returns None to stop."""
        while self.next_step is NextStep.ASK:
            answer = ask(self.best)
            if answer is None:
                return
            judged = check(answer)
            yield Tried(answer, judged, self.add(judged))
