"""Saved conversations, billed as their logs record and run offline through the gateway's own engine."""

from gateway.replay.assumptions import Assumptions
from gateway.replay.files import conversation_files, replay_files
from gateway.replay.outcome import Figures, Outcome, Replay, totals

__all__ = ["Assumptions", "Figures", "Outcome", "Replay", "conversation_files", "replay_files", "totals"]
