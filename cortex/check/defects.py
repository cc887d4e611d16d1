"""What can be demonstrably wrong with a live reply."""

from dataclasses import dataclass
from enum import StrEnum


class DefectKind(StrEnum):
    """Fixed words, which the ledger may hold."""

    INVALID_JSON = "invalid_json"
    DOUBLY_ENCODED = "doubly_encoded"
    SCHEMA = "schema"
    CUT_OFF = "cut_off"
    UNKNOWN_TOOL = "unknown_tool"
    CALL_ID = "call_id"
    LEAKED_MARKUP = "leaked_markup"
    UNPARSED_CALL = "unparsed_call"
    TOOL_CHOICE = "tool_choice"
    CALL_IN_TEXT = "call_in_text"
    CALL_IN_REASONING = "call_in_reasoning"
    POSSIBLE_CALL = "possible_call"
    POINTER_IN_CALL = "pointer_in_call"
    EMPTY = "empty"
    WRAPPED = "wrapped"
    ANSWER_IN_REASONING = "answer_in_reasoning"
    CONTRACT = "contract"


@dataclass(frozen=True, slots=True)
class Defect:
    kind: DefectKind
    detail: str
    """For the model. It may quote the reply."""
    mended: bool = False
