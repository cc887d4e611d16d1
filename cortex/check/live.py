"""CHECK for a reply in flight: pass it, mend it, or say how to ask again. Without a demonstrated defect it passes."""

import json
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cortex.check.answers import after_reasoning, check_answer
from cortex.check.call_ids import with_own_ids
from cortex.check.calls import CheckedCall, check_call
from cortex.check.contract import Contract
from cortex.check.defects import Defect, DefectKind
from cortex.check.patterns import Unmeasurable
from cortex.check.promote import Doubt, promote
from cortex.check.schema import usable_schema
from cortex.check.verdict import Verdict
from cortex.check.verify import Verification
from cortex.model.conversation import Call, Opaque, Role, Thinking
from cortex.model.prompt import Amendment, Prompt, Reply, Stop, ToolChoice

TINY_OUTPUT_TOKENS = 256
"""Under a limit this low, a second reply would be cut off like the first."""
_MAX_NAMED_DEFECTS = 10

_REDO_CALLS = (
    "None of its calls was run. Make them again as real tool calls: correct the faulty ones, keep the others exactly "
    "as they were, and split up any that was too long. Do not repeat your text."
)
_CALL_OR_TEXT = (
    "Your last reply holds what looks like a tool call, written as text. It has not run.\n"
    "If you only meant to show it, or were asked not to run it, reply with the one word SHOWN.\n"
    "If you meant to run it, make exactly that call now, with no words before or after it: as a real tool call or, "
    "failing that, between <tool_call> and </tool_call>."
)
_REDO_TEXT = "Answer again now, keeping any reasoning short."


@dataclass(frozen=True, slots=True)
class Checked:
    verdict: Verdict
    defects: tuple[Defect, ...] = ()
    mended: Amendment | None = None
    complaint: str | None = None
    sound_calls: tuple[Call, ...] = ()
    """The calls that are valid, or are once mended."""
    owes_call: bool = False
    """The model tried to call a tool, or had to, and the reply holds no call that can run."""
    verification: Verification | None = None
    """Of the text, where a contract binds it."""
    words: str = ""
    """What the reply says apart from its calls. It stays when a second reply's calls replace them."""


_UNMEASURED = Checked(Verdict.UNMEASURED)


def _may_ask_again(prompt: Prompt, reply: Reply) -> bool:
    limit = prompt.options.max_output_tokens
    return reply.stop is not Stop.LENGTH or limit is None or limit >= TINY_OUTPUT_TOKENS


def _complaint(prompt: Prompt, reply: Reply, defects: Iterable[Defect], remedy: str) -> str | None:
    if not _may_ask_again(prompt, reply):
        return None
    lines = list(dict.fromkeys(f"- {defect.detail}." for defect in defects))[:_MAX_NAMED_DEFECTS]
    return "\n".join(
        ["An automatic check could not accept your last reply.", *lines, remedy, "Do not mention this check."]
    )


def _judge_calls(prompt: Prompt, reply: Reply, text: str, calls: Sequence[CheckedCall], *found: Defect) -> Checked:
    defects = (*found, *(defect for call in calls for defect in call.defects))
    sound = tuple(call.call for call in calls if call.sound)
    if all(defect.mended for defect in defects):
        verdict = Verdict.CONTRACT if all(call.measured for call in calls) else Verdict.UNMEASURED
        return Checked(verdict, defects, Amendment(text, sound) if defects else None, sound_calls=sound)
    may_call = prompt.options.tool_choice is not ToolChoice.NONE
    complaint = _complaint(prompt, reply, defects, _REDO_CALLS if may_call else _REDO_TEXT)
    return Checked(Verdict.FAILED, defects, complaint=complaint, sound_calls=sound, owes_call=may_call, words=text)


def _judge_doubt(prompt: Prompt, reply: Reply, doubt: Doubt) -> Checked:
    """The reply has not failed, and stands unless the model goes on to make the same calls."""
    defects = (Defect(DefectKind.POSSIBLE_CALL, "The text may be a tool call"),)
    question = _CALL_OR_TEXT if _may_ask_again(prompt, reply) else None
    return Checked(
        Verdict.UNMEASURED, defects, complaint=question, sound_calls=doubt.valid_calls, owes_call=True, words=doubt.text
    )


def _contracts(prompt: Prompt, contract: Contract | None) -> list[Contract]:
    messages, source = prompt.conversation.messages, prompt.options.output_schema
    if messages and messages[-1].role is Role.ASSISTANT:  # The reply continues the client's own opening words.
        return []
    schema = None if source is None else usable_schema(source)
    contracts = [Contract(schema=schema)] if schema else []
    return [*contracts, contract] if contract else contracts


def _judge_answer(prompt: Prompt, reply: Reply, contracts: list[Contract]) -> Checked:
    answer = check_answer(reply.text, contracts)
    defects, verification = tuple(answer.defects), answer.verification
    if not defects:
        return Checked(verification.verdict, verification=verification)
    if reply.stop is Stop.LENGTH:
        defects = (Defect(DefectKind.CUT_OFF, "The output limit cut off the answer, so it must be shorter"),)
    elif not verification.failed:
        return Checked(verification.verdict, defects, Amendment(answer.text, ()), verification=verification)
    remedy = "\n".join(["Write the whole answer again.", *(contract.instructions() for contract in contracts)])
    complaint = _complaint(prompt, reply, defects, remedy)
    return Checked(Verdict.FAILED, defects, complaint=complaint, verification=verification)


def _answer_in_reasoning(reply: Reply, contracts: list[Contract]) -> Checked | None:
    """Only reasoning that is one JSON answer and nothing else: a draft among other thoughts may have been rejected."""
    if reply.stop is Stop.LENGTH or not any(contract.schema for contract in contracts):
        return None
    reasoning = "".join(part.text for part in reply.parts if isinstance(part, Thinking) and not part.sealed_size)
    answer = check_answer(reasoning, contracts)
    if answer.verification.verdict in (Verdict.FAILED, Verdict.UNMEASURED):
        return None
    defects = (Defect(DefectKind.ANSWER_IN_REASONING, "The answer is in the reasoning", mended=True), *answer.defects)
    return Checked(answer.verification.verdict, defects, Amendment(answer.text, ()), verification=answer.verification)


def _judge_silence(prompt: Prompt, reply: Reply, contracts: list[Contract]) -> Checked:
    if found := _answer_in_reasoning(reply, contracts):
        return found
    if not contracts and reply.stop is Stop.FINISHED:  # Saying nothing may be just what was asked for.
        return _UNMEASURED
    cause = "The output limit came before any answer" if reply.stop is Stop.LENGTH else "It held no answer"
    defects = (Defect(DefectKind.EMPTY, cause),)
    remedy = "\n".join([_REDO_TEXT, *(contract.instructions() for contract in contracts)])
    return Checked(Verdict.FAILED, defects, complaint=_complaint(prompt, reply, defects, remedy))


def _judge_text(prompt: Prompt, reply: Reply, contract: Contract | None, live_pointers: Container[str]) -> Checked:
    opaque = [isinstance(part, Opaque) for part in reply.parts if not isinstance(part, Thinking)]
    if opaque and opaque[-1]:  # A refusal, an image, or a call of a kind that only the provider or the client knows.
        return _UNMEASURED
    contracts, spoke = _contracts(prompt, contract), bool(after_reasoning(reply.text).strip())
    answer = _judge_answer(prompt, reply, contracts) if contracts and spoke else None
    forced = prompt.options.tool_choice in (ToolChoice.REQUIRED, ToolChoice.NAMED) and prompt.tools and not any(opaque)
    if answer and not answer.defects and not forced:
        return answer
    with suppress(Unmeasurable):
        promotion = promote(prompt, reply, live_pointers)
        if isinstance(promotion, Doubt):
            return _judge_doubt(prompt, reply, promotion)
        if promotion:
            return _judge_calls(prompt, reply, promotion.text, promotion.calls, promotion.defect)
    if forced:
        wanted = " or ".join(prompt.options.chosen_tools) or "a tool"
        defects = (Defect(DefectKind.TOOL_CHOICE, f"It must call {wanted}"),)
        complaint = _complaint(prompt, reply, defects, "Make the call now, and do not repeat your text.")
        return Checked(Verdict.FAILED, defects, complaint=complaint, owes_call=True)
    if answer:
        return answer
    return _UNMEASURED if spoke or any(opaque) else _judge_silence(prompt, reply, contracts)


def check_reply(prompt: Prompt, reply: Reply, contract: Contract | None, live_pointers: Container[str]) -> Checked:
    """Passes a reply, mends it if every defect can be mended, or words the complaint with which to ask again.

    A contract binds the answer, so it does not apply to a reply that calls tools.
    """
    if reply.stop is Stop.OTHER or prompt.options.several_replies or prompt.options.only_warms_cache:
        return _UNMEASURED
    if prompt.options.tools_updated:
        prompt = replace(prompt, tools=())
    if not (calls := reply.calls):
        return _judge_text(prompt, reply, contract, live_pointers)
    cut = calls[-1] if reply.stop is Stop.LENGTH else None
    checked = [check_call(call, prompt, live_pointers, call is cut) for call in calls]
    ids = {call.id for call in calls}
    if len(ids) == len(calls) and "" not in ids:
        return _judge_calls(prompt, reply, reply.text, checked)
    defect = Defect(DefectKind.CALL_ID, "Each call needs an id of its own", mended=True)
    return _judge_calls(prompt, reply, reply.text, with_own_ids(checked, prompt.conversation), defect)


def _tally(calls: Iterable[Call]) -> Counter[tuple[str, str]]:
    return Counter((call.name, json.dumps(call.value, sort_keys=True)) for call in calls)


def improves(original: Reply, first: Checked, retry: Reply, second: Checked) -> bool:
    """Whether the reply to a complaint should replace the one that failed."""
    if second.verdict is Verdict.FAILED or second.owes_call or retry.stop is not Stop.FINISHED:
        return False
    if first.owes_call:
        # Prose in place of a call would end an agent's turn, and fewer calls would drop some of its work unseen.
        kept_all = _tally(first.sound_calls) <= _tally(second.sound_calls)
        return kept_all and len(second.sound_calls) >= max(len(original.calls), 1)
    if first.verification and second.verification:
        unchecked = {each.name for each in second.verification.findings if each.bucket is Verdict.UNMEASURED}
        return "contract" not in unchecked and not second.verification.regressions(first.verification)
    answered = bool(second.sound_calls or second.verification or after_reasoning(retry.text).strip())
    return answered and not first.verification
