"""The figures of a replay. A bill is counted in uncached input tokens too, so that unpriced models have one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from statistics import median
from typing import Any

from cortex.spending.causes import Share
from cortex.spending.sums import By, CauseSums, ConversationFacts, Group, Spend
from gateway.ledger.wording import iso_time


def _saved(with_gateway: float, without: float) -> float:
    return round(1 - with_gateway / without, 4) if without else 0.0


@dataclass(slots=True)
class Figures:
    """Of one request, or summed over many. `bill_*`, `usd_with` and `usd_without` are for input."""

    requests: int = 0
    recorded_requests: int = 0
    """Those whose counts are the provider's."""
    unpriced_requests: int = 0
    bill_without: float = 0
    bill_with: float = 0
    bill_output: float = 0
    """With any fees, such as for searches."""
    usd_without: float = 0
    usd_with: float = 0
    usd_output: float = 0
    tokens_without: int = 0
    tokens_with: int = 0
    output_tokens: int = 0
    peak_without: int = 0
    peak_with: int = 0
    folds: int = 0
    misses: int = 0
    renewals: int = 0

    def price_at(self, usd_per_token: float | None) -> None:
        """For the figures of one request."""
        if usd_per_token is None:
            self.unpriced_requests = 1
            return
        self.usd_without, self.usd_with = self.bill_without * usd_per_token, self.bill_with * usd_per_token
        self.usd_output = self.bill_output * usd_per_token

    def add(self, other: "Figures") -> None:
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.peak_without = max(self.peak_without, other.peak_without)
        self.peak_with = max(self.peak_with, other.peak_with)

    @property
    def is_priced(self) -> bool:
        """At least in part."""
        return self.unpriced_requests < self.requests

    @property
    def usd_spent(self) -> float:
        return self.usd_without + self.usd_output

    @property
    def usd_saved(self) -> float:
        return self.usd_without - self.usd_with

    @property
    def bill_saved(self) -> float:
        return _saved(self.bill_with, self.bill_without)

    @property
    def spend(self) -> Spend:
        return Spend(
            requests=self.requests,
            unpriced=self.unpriced_requests,
            input_tokens=self.tokens_without,
            output_tokens=self.output_tokens,
            bill=self.bill_without + self.bill_output,
            usd_spent=self.usd_spent,
            usd_would_save=self.usd_saved,
        )

    def summary(self) -> dict[str, Any]:
        bills = {name: round(getattr(self, name)) for name in _BILLS}
        dollars = {name: round(getattr(self, name), 4) if self.is_priced else None for name in _DOLLARS}
        return asdict(self) | bills | dollars | {"bill_saved": self.bill_saved}


_SUMS = tuple(each.name for each in fields(Figures) if each.name not in ("peak_without", "peak_with"))
_BILLS = ("bill_without", "bill_with", "bill_output")
_DOLLARS = ("usd_without", "usd_with", "usd_output", "usd_spent", "usd_saved")


@dataclass(frozen=True, slots=True)
class ReplayedRequest:
    id: str
    """The same in every file that holds it, or empty."""
    maybe_copy: bool
    time: float | None
    model: str
    figures: Figures
    causes: list[Share]
    usd_per_token: float | None


@dataclass
class Outcome:
    """Of one conversation."""

    name: str
    model: str
    """That of most of its requests."""
    client: str
    project: str
    session: str
    first_words: str
    start: float | None = None
    figures: Figures = field(default_factory=Figures)

    def add(self, request: ReplayedRequest) -> None:
        self.figures.add(request.figures)
        self.start = min(filter(None, (self.start, request.time)), default=None)

    @property
    def group(self) -> Group:
        facts = ConversationFacts(self.start, self.client, self.project, self.first_words, self.session)
        return Group(self.name, self.figures.spend, facts)

    def summary(self) -> dict[str, Any]:
        figures = self.figures
        has_price = not figures.unpriced_requests and figures.bill_without
        return figures.summary() | {
            "name": self.name,
            "model": self.model,
            "client": self.client,
            "session": self.session,
            "project": self.project,
            "first_words": self.first_words,
            "start": iso_time(self.start) if self.start else None,
            "usd_per_token": figures.usd_without / figures.bill_without if has_price else None,
        }


def sum_of(outcomes: Sequence[Outcome]) -> Figures:
    total = Figures()
    for outcome in outcomes:
        total.add(outcome.figures)
    return total


def totals(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Of one conversation or more. Dollars cover the requests whose model has a price."""
    total = sum_of(outcomes)
    savings = [outcome.figures.bill_saved for outcome in outcomes]
    return total.summary() | {
        "median_saved": round(median(savings), 4),
        "worst_saved": min(savings),
        "tokens_saved": _saved(total.tokens_with, total.tokens_without),
        "miss_rate": round(total.misses / total.requests, 4),
        "unpriced_conversations": sum(not outcome.figures.is_priced for outcome in outcomes),
    }


@dataclass
class Replay:
    """Of all the files."""

    outcomes: list[Outcome] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Why each file that gave nothing was left out."""
    notices: list[str] = field(default_factory=list)
    """The parts of other files that could not be read."""
    total: Figures = field(default_factory=Figures)
    days: dict[str, Figures] = field(default_factory=lambda: defaultdict(Figures))
    models: dict[str, Figures] = field(default_factory=lambda: defaultdict(Figures))
    causes: CauseSums = field(default_factory=CauseSums)

    def add(self, outcome: Outcome, request: ReplayedRequest) -> None:
        outcome.add(request)
        day = iso_time(request.time)[:10] if request.time else ""
        for figures in (self.total, self.days[day], self.models[request.model]):
            figures.add(request.figures)
        self.causes.add_request(request.causes, request.usd_per_token)

    def groups(self, by: By) -> list[Group]:
        match by:
            case By.DAY:
                return [Group(day, figures.spend) for day, figures in self.days.items()]
            case By.MODEL:
                return [Group(model, figures.spend) for model, figures in self.models.items()]
            case By.PROJECT:
                return [Group(outcome.project, outcome.figures.spend) for outcome in self.outcomes]
            case By.CLIENT:
                return [Group(outcome.client, outcome.figures.spend) for outcome in self.outcomes]
            case By.CONVERSATION:
                return [outcome.group for outcome in self.outcomes]
            case _:  # Logs name no caller.
                return [Group("", self.total.spend)]

    def summary(self) -> dict[str, Any]:
        return totals(self.outcomes) | {
            "estimated": True,
            "conversations": [outcome.summary() for outcome in self.outcomes],
            "skipped": self.skipped,
            "notices": self.notices,
        }
