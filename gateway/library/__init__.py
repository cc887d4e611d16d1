"""Folding, recall, CHECK and the ledger in your own process. See docs/library.md."""

from gateway.library.gateway import Gateway, wrap
from gateway.library.manual import ManualTurn

__all__ = ["Gateway", "ManualTurn", "wrap"]
