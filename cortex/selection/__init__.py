"""Selection: the part of a long context that one question needs, verbatim and within a budget."""

from cortex.selection.chat import ChatSelection, select_chat
from cortex.selection.choice import Refused

__all__ = ["ChatSelection", "Refused", "select_chat"]
