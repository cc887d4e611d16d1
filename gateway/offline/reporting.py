"""What `gateway report` prints: the ledger's figures, with titles from the archive."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cortex.spending.advice import advice_for
from cortex.spending.sums import By, Group
from gateway.ledger.breakdown import advice_json, advice_text, causes_json, causes_table, groups_json, groups_table
from gateway.ledger.report import build_report
from gateway.ledger.report_text import report_paragraphs
from gateway.ledger.spending import spend_by, spend_by_cause
from gateway.storage.databases import Databases
from gateway.storage.viewing import title_of

_CAUSES_IN_OVERVIEW = 8


class SpendReport:
    def __init__(self, databases: Databases, since: float | None, caller: str | None, by: By | None) -> None:
        self._archive = databases.archive
        self._by = by
        self._report = build_report(databases.ledger, since, caller)
        self._causes = list(spend_by_cause(databases.ledger, since, caller))
        self._groups = spend_by(databases.ledger, by, since, caller) if by and by is not By.CAUSE else []
        self._advice = advice_for(self._report.spend, self._causes)

    def _titled(self, groups: Sequence[Group]) -> list[Group]:
        def with_title(group: Group) -> Group:
            if (facts := group.conversation) is None:
                return group
            return replace(group, conversation=replace(facts, title=title_of(self._archive, facts.caller, group.name)))

        return list(map(with_title, groups))

    def as_json(self) -> dict[str, Any]:
        found = self._report.as_json() | {"causes": causes_json(self._causes), "advice": advice_json(self._advice)}
        if self._by is None:
            return found
        groups = found["causes"] if self._by is By.CAUSE else groups_json(self._titled(self._groups))
        return found | {"by": self._by, "groups": groups}

    def as_text(self, limit: int) -> str:
        if self._by is None:
            table = causes_table(self._causes, _CAUSES_IN_OVERVIEW)
        elif self._by is By.CAUSE:
            table = causes_table(self._causes, limit)
        else:
            table = groups_table(self._by, self._titled(self._groups[:limit]) + self._groups[limit:], limit)
        paragraphs = [*report_paragraphs(self._report, with_tables=self._by is None), table, advice_text(self._advice)]
        return "\n\n".join(filter(None, paragraphs))
