"""Saved conversations, run offline through the real router and a model of the provider's cache."""

from gateway.replay.files import Skipped, conversation_files, replay_files
from gateway.replay.outcome import Outcome, totals
from gateway.replay.run import Assumptions, replay

__all__ = ["Assumptions", "Outcome", "Skipped", "conversation_files", "replay", "replay_files", "totals"]
