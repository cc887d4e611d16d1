"""Replay one conversation. Each request costs what the log records, and the gateway's side is estimated from that."""

from collections import Counter
from dataclasses import dataclass

from cortex.agents.authors import typed_words
from cortex.model.conversation import Role
from cortex.text.secrets import mask_secrets
from gateway.replay.assumptions import Assumptions
from gateway.replay.outcome import Outcome, ReplayedRequest
from gateway.replay.requests import threads_of
from gateway.replay.thread import ThreadReplay
from gateway.settings import Settings
from gateway.transcripts import Transcript

_FIRST_WORDS_CHARS = 80


@dataclass(frozen=True, slots=True)
class Replayed:
    outcome: Outcome
    """Still without figures: which of the requests count depends on the other files."""
    requests: list[ReplayedRequest]
    earlier_ids: list[str]
    """Of the requests before `--since`, whose copies must not count either."""
    notices: tuple[str, ...]


def replay(transcript: Transcript, settings: Settings, assumed: Assumptions) -> Replayed:
    """Requests before `--since` shape the later folds, and are not billed."""
    requests, earlier = [], []
    if all(_is_earlier(request.time, assumed) for request in transcript.requests):
        earlier = [request.id for request in transcript.requests]
    else:
        for thread in threads_of(transcript, assumed):
            for request in ThreadReplay(thread, settings, assumed).run():
                if _is_earlier(request.time, assumed):
                    earlier.append(request.id)
                else:
                    requests.append(request)
    models = Counter(request.model for request in requests)
    outcome = Outcome(
        name=transcript.name,
        model=max(models, key=models.__getitem__, default=""),
        client=transcript.session.client,
        project=transcript.session.project,
        session=transcript.session.id,
        first_words=_first_words(transcript),
    )
    return Replayed(outcome, requests, list(filter(None, earlier)), transcript.notices)


def _is_earlier(time: float | None, assumed: Assumptions) -> bool:
    return time is not None and time < (assumed.since or 0)


def _first_words(transcript: Transcript) -> str:
    typed = (typed_words(message.text) for message in transcript.messages if message.role is Role.USER)
    return " ".join(mask_secrets(next(filter(None, typed), "")).split())[:_FIRST_WORDS_CHARS]
