"""The input bill of recorded conversations with and without folding, by conversation length.

    python -m benchmarks.bill FOLDER [--model ID] [--cache-read 0.1] [--cache-write 1.25]

The folder may hold anything that `gateway replay` reads. Settings are the defaults, and timestamps are ignored.
"""

import argparse
import math
import os
from itertools import pairwise
from pathlib import Path

from cortex.settings.profiles import Profile
from gateway.errors import InputError
from gateway.replay import Assumptions, Outcome, conversation_files, replay_files, totals
from gateway.settings import Settings

_LENGTHS = (1, 25, 50, 100, 200, math.inf)


def _line(label: str, outcomes: list[Outcome]) -> str:
    figures = totals(outcomes)
    shares = "".join(f"{figures[name]:9.1%}" for name in ("bill_saved", "median_saved", "worst_saved", "miss_rate"))
    return f"{label:12}{len(outcomes):14}{shares}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="gpt-5.6", help="gives the window and the rules for thinking")
    parser.add_argument("--cache-read", type=float, default=0.1)
    parser.add_argument("--cache-write", type=float, default=1.25)
    options = parser.parse_args()
    prices = Profile(cache_read=options.cache_read, cache_write=options.cache_write)
    assumed = Assumptions(options.model, prices, ignore_times=True)
    started = sum(os.times()[:4])  # The workers' time too.
    try:
        replayed = replay_files(conversation_files([options.folder]), (), Settings(), assumed)
    except InputError as error:
        parser.error(str(error))
    if not (outcomes := replayed.outcomes):
        parser.error(f"{options.folder} holds no conversation")
    print(f"{'requests':12}{'conversations':>14}{'saved':>9}{'median':>9}{'worst':>9}{'misses':>9}")
    for least, beyond in pairwise(_LENGTHS):
        if group := [outcome for outcome in outcomes if least <= outcome.figures.requests < beyond]:
            print(_line(f"{least}+" if beyond == math.inf else f"{least}-{beyond - 1}", group))
    print(_line("all", outcomes))
    requests, skipped = sum(outcome.figures.requests for outcome in outcomes), len(replayed.skipped)
    print(f"{requests:,} requests in {sum(os.times()[:4]) - started:.1f} s of CPU; {skipped} files skipped")


if __name__ == "__main__":
    main()
