"""What a conversation has put away, worked out from the client's own history. It mends the archive if that is lost."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from archive.pointer import pointer_to, pointers_in
from cortex.agents.actions import Action
from cortex.agents.authors import Author
from cortex.agents.files import FileText, file_texts
from cortex.agents.material import material_of
from cortex.folding.archived import ArchivedText, Origin, archived_texts, short_target
from cortex.folding.fold import Draft
from cortex.folding.packet import full_log
from cortex.model.conversation import Opaque, Role, Round
from cortex.model.memo import per_round
from cortex.recall.attachments import media_by_pointer
from cortex.recall.corpus import Change, Corpus, Edit, Moment, SearchedText
from cortex.recall.units import Span

_REASONING, _REPLY = "your reasoning", "your reply"
_USERS, _CLIENTS = "the user's message", "the client's message"
_TOOL_NAME_CHARS = 64


def _files_of(action: Action) -> tuple[FileText, ...]:
    """The paths and edits that the call names. The result, which may be huge, plays no part."""
    return file_texts(action.call, "", failed=False)


def _call_origin(action: Action) -> str:
    """On one line, whatever the call holds."""
    name = " ".join(action.call.name[:_TOOL_NAME_CHARS].split())
    return f"{name} {json.dumps(short_target(action.call), ensure_ascii=False)}"


def _edits_in(arguments: str, files: Sequence[FileText]) -> Iterator[Edit]:
    """A patch has none, as each of its hunks holds both sides line by line."""
    for file in files:
        old_at = arguments.find(file.replaced) if file.replaced else -1
        if old_at < 0:
            continue
        # The new text may hold the old, and either may come first.
        new_at = arguments.find(file.text, old_at + len(file.replaced))
        if new_at < 0:
            old_at, new_at = arguments.rfind(file.replaced), arguments.find(file.text)
        if new_at >= 0:
            yield Edit(Span(old_at, old_at + len(file.replaced)), Span(new_at, new_at + len(file.text)))


def _of_call(archived: ArchivedText, action: Action, moment: Moment) -> SearchedText:
    files = _files_of(action)
    paths = tuple(file.path for file in files if not file.path.startswith("*"))
    text = SearchedText(archived.pointer, archived.text, _call_origin(action), moment, paths=paths)
    if not any(file.written for file in files):
        return replace(text, result_at=len(archived.opening))
    if action.failed:
        return replace(text, origin=f"{text.origin}, which failed")
    return replace(text, edits=tuple(_edits_in(archived.opening, files)))


def _texts_of(round_: Round, textual: bool) -> Iterator[SearchedText]:
    material, start = material_of(round_, textual), Moment(round_.number + 1)
    archived = archived_texts(round_, textual)
    for each in archived:
        if each.origin is Origin.REASONING:
            yield SearchedText(each.pointer, each.text, _REASONING, start, is_said=True)
    if material.said.strip():
        pointer = next((each.pointer for each in archived if each.origin is Origin.REPLY), "")
        yield SearchedText(pointer, material.said, _REPLY, start, is_said=True)
    calls = [(each, each.action) for each in archived if each.action]
    for place, (each, action) in enumerate(calls):
        yield _of_call(each, action, Moment(start.round, place))
    for message in material.messages:
        origin = _USERS if message.author is Author.USER else _CLIENTS
        yield SearchedText("", message.text, origin, start, is_said=True)


def _changes_of(round_: Round, textual: bool) -> Iterator[Change]:
    for place, action in enumerate(material_of(round_, textual).actions):
        moment = Moment(round_.number + 1, place)
        altered = [file.path for file in _files_of(action) if file.written or file.voids_earlier]
        if altered and not action.failed:
            yield from (Change(moment, change.path, is_certain=True) for change in action.changes)
            yield from (Change(moment, path, is_certain=False) for path in altered)


@dataclass(frozen=True)
class _RoundTexts:
    texts: tuple[SearchedText, ...]
    changes: tuple[Change, ...]

    @classmethod
    def of(cls, round_: Round, textual: bool) -> "_RoundTexts":
        return cls(tuple(_texts_of(round_, textual)), tuple(_changes_of(round_, textual)))


@per_round
def _of_native_round(round_: Round) -> _RoundTexts:
    return _RoundTexts.of(round_, textual=False)


@per_round
def _of_textual_round(round_: Round) -> _RoundTexts:
    return _RoundTexts.of(round_, textual=True)


class FoldedTexts:
    def __init__(self, draft: Draft | None) -> None:
        self._draft = draft

    def __contains__(self, pointer: object) -> bool:
        """Whether the gateway put this pointer into the prompt."""
        if not self._draft or not isinstance(pointer, str):
            return False
        plan = self._draft.plan
        in_packet = any(pointer in packet.pointers for packet in plan.packets)
        return in_packet or any(pointer in excerpt for excerpt in plan.shown.values())

    def corpus(self, inherited: Mapping[str, str]) -> Corpus:
        """All that has left the prompt, after the `inherited` texts, which are given by pointer."""
        texts = [SearchedText(pointer, text, "from an earlier conversation") for pointer, text in inherited.items()]
        if not (draft := self._draft):
            return Corpus(texts)
        changes = {(change.path, change.is_certain): change for round_ in self._rounds for change in round_.changes}
        in_view = [*(packet.text for packet in draft.plan.packets), draft.plan.working_set or ""]
        return Corpus([*texts, *self._absent], list(changes.values()), "\n".join(in_view))

    @cached_property
    def texts(self) -> dict[str, str]:
        """By pointer."""
        if not (draft := self._draft):
            return {}
        rounds, plan = draft.conversation.rounds, draft.plan
        texts = {text.pointer: text.text for text in self._absent if text.pointer}
        logs = [full_log(rounds[packet.start : packet.end], draft.textual) for packet in plan.packets]
        # An excerpt points to the bare result, also once its round is folded.
        excerpted = [material_of(rounds[number], draft.textual) for number in plan.rounds_with_shown]
        results = [action.result.text for material in excerpted for action in material.actions]
        return texts | {pointer_to(text): text for text in (*logs, *results)}

    @cached_property
    def media(self) -> dict[str, tuple[Opaque, ...]]:
        """The images and documents that a recall of each pointer brings back."""
        return media_by_pointer(self._draft.conversation.rounds) if self._draft and not self._draft.textual else {}

    def text_of(self, pointer: str) -> str | None:
        return self.texts.get(pointer)

    def inherited(self) -> list[str]:
        """Pointers that the user brought along, as a capsule does."""
        messages = self._draft.conversation.messages if self._draft else ()
        brought = (message.text for message in messages if message.role in (Role.USER, Role.SYSTEM))
        return list(dict.fromkeys(pointer for text in brought for pointer in pointers_in(text)))

    @cached_property
    def _rounds(self) -> list[_RoundTexts]:
        if not (draft := self._draft):
            return []
        return list(map(_of_textual_round if draft.textual else _of_native_round, draft.conversation.rounds))

    @cached_property
    def _absent(self) -> list[SearchedText]:
        if not (draft := self._draft):
            return []
        folded = {number for packet in draft.plan.packets for number in range(packet.start, packet.end)}
        excerpted = set(draft.plan.rounds_with_shown)
        absent: list[SearchedText] = []
        for number, round_ in enumerate(self._rounds):
            if number in folded:
                absent += round_.texts
                continue
            if number < draft.plan.thinking_from:
                absent += [text for text in round_.texts if text.origin == _REASONING]
            if number in excerpted:
                absent += self._bare_results(draft, number)
        return absent

    def _bare_results(self, draft: Draft, number: int) -> Iterator[SearchedText]:
        """Under the pointers, and so with the line numbers, that the round's excerpts give."""
        calls = [text for text in self._rounds[number].texts if not text.is_said]
        actions = material_of(draft.conversation.rounds[number], draft.textual).actions
        for call, action in zip(calls, actions, strict=True):
            result = action.result.text
            pointer = call.pointer if call.text == result else pointer_to(result)
            yield replace(call, pointer=pointer, text=result, edits=(), result_at=0)
