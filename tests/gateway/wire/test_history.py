"""A history is parsed once, and a full cache loses its worth gradually."""

import json

from benchmarks.spoiling import conversation
from cortex.model.conversation import Conversation
from cortex.settings.profiles import Profile
from gateway.wire import WIRES
from gateway.wire.history import HistoryCache, ReadHistory
from gateway.wire.request import Request

HISTORY = ReadHistory(Conversation.of([]), {}, size=10)


def test_a_longer_history_takes_over_the_rounds_of_the_shorter_and_is_written_with_its_own_bytes(wire):
    field, longer = WIRES[wire].history_field, conversation(wire, 9)
    bodies = [json.dumps(body).encode() for body in (longer | {field: longer[field][:-4]}, longer)]
    first, second = (Request(WIRES[wire], body) for body in bodies)
    assert second.prompt.conversation.rounds[:4] == first.prompt.conversation.rounds[:4]
    written = second.render(second.prompt.conversation.messages, offer_recall=False, profile=Profile())
    assert all(json.dumps(item).encode() in written for item in longer[field])


def test_of_twice_as_many_conversations_as_fit_nearly_half_are_found_as_they_take_turns():
    cache, found = HistoryCache(most_bytes=1_000), 0
    for turn in range(2_200):
        found += cache.get(turn % 200) is not None
        cache.put(turn % 200, HISTORY, now=turn / 10)
    assert found > 900
    assert sum(cache.get(key) is not None for key in range(200)) == 100


def test_idle_conversations_go_first():
    cache = HistoryCache(most_bytes=1_000)
    for key in range(200):
        cache.put(key, HISTORY, now=0 if key < 100 else 3_600)
    assert [key for key in range(200) if cache.get(key)] == list(range(100, 200))
