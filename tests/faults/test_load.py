"""The long benchmarks at a small size."""

import pytest

from benchmarks.kills import FAULTS, run_trials
from benchmarks.load import measure


def test_a_killed_gateway_leaves_everything_whole(tmp_path):
    counts = run_trials(tmp_path, 2)
    assert [fault for fault in FAULTS if counts[fault]] == []
    assert counts["prefixes checked"] > 0


@pytest.mark.parametrize(("scenario", "size", "room_mb"), [("slow", 5, 75), ("aborts", 150, 40), ("soak", 2, 60)])
def test_memory_is_bounded_and_sockets_are_given_back(tmp_path, scenario, size, room_mb):
    figures = measure(tmp_path, scenario, size)
    assert figures["sockets"]["after"] == figures["sockets"]["before"]
    assert figures["mb"]["peak"] < figures["mb"]["before"] + room_mb
    assert figures["errors_logged"] == figures.get("broken", 0) == 0
