"""What the gateway would save on a folder of conversations, for each kind of user.

    python -m benchmarks.bill FOLDER [KIND...] [--by-length]

The folder may hold anything that `gateway replay` reads. Settings are the defaults, and pauses are the recorded ones.
A log that records its own cache writes keeps their lifetime.
"""

import argparse
import math
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from cortex.caching.lifetime import LONG_LIFETIME
from cortex.settings.profiles import Profile
from gateway.errors import InputError
from gateway.replay import Assumptions, Outcome, conversation_files, replay_files, totals
from gateway.settings import Settings

_LENGTHS = (1, 25, 50, 100, 200, math.inf)
_ONE_HOUR = Profile(cache_lifetime=LONG_LIFETIME.seconds, cache_write=LONG_LIFETIME.write_price)


@dataclass(frozen=True)
class Kind:
    model: str
    profile: Profile = field(default_factory=Profile)
    folds: bool = True
    has_api_key: bool = True


KINDS = {
    "api-key": Kind("claude-sonnet-4-6"),
    "api-key-bound": Kind("claude-sonnet-5-5"),
    "one-hour": Kind("claude-sonnet-4-6", _ONE_HOUR),
    "one-hour-bound": Kind("claude-sonnet-5-5", _ONE_HOUR),
    "subscription": Kind("claude-sonnet-4-6", _ONE_HOUR, has_api_key=False),
    "subscription-bound": Kind("claude-sonnet-5-5", _ONE_HOUR, has_api_key=False),
    "codex": Kind("gpt-5.6"),
    "renewals-only": Kind("claude-sonnet-5-5", folds=False),
}


def _line(label: str, outcomes: list[Outcome]) -> str:
    figures = totals(outcomes)
    whole = figures["usd_saved"] / figures["usd_spent"] if figures["usd_spent"] else math.nan
    shares = figures["bill_saved"], whole, figures["median_saved"], figures["worst_saved"], figures["miss_rate"]
    return f"{label:20}{len(outcomes):14}" + "".join(f"{share:12.1%}" for share in shares)


def _print_by_length(outcomes: list[Outcome]) -> None:
    for least, beyond in pairwise(_LENGTHS):
        lengths = f"{least}+" if beyond == math.inf else f"{least}-{beyond - 1}"
        if group := [outcome for outcome in outcomes if least <= outcome.figures.requests < beyond]:
            print(_line(f"  {lengths} requests", group))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"of {', '.join(KINDS)}; all by default")
    parser.add_argument("--by-length", action="store_true", help="split each kind by requests in a conversation")
    options = parser.parse_args()
    if unknown := set(options.kinds) - KINDS.keys():
        parser.error(f"unknown kind: {', '.join(sorted(unknown))}")
    headings = "input bill", "whole bill", "median", "worst", "misses"
    print(f"{'kind':20}{'conversations':>14}" + "".join(f"{heading:>12}" for heading in headings))
    for name in options.kinds or KINDS:
        kind = KINDS[name]
        assumed = Assumptions(kind.model, kind.profile, has_api_key=kind.has_api_key)
        settings = Settings(fold=kind.folds)
        try:
            outcomes = replay_files(conversation_files([options.folder]), (), settings, assumed).outcomes
        except InputError as error:
            parser.error(str(error))
        if not outcomes:
            parser.error(f"{options.folder} holds no conversation")
        print(_line(name, outcomes), flush=True)
        if options.by_length:
            _print_by_length(outcomes)


if __name__ == "__main__":
    main()
