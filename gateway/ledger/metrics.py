"""Prometheus metrics. They come from the ledger's totals, so every worker gives the same and a restart loses none."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from archive.sql import Sql
from gateway.ledger.rollups import Cell, cells_ever

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_LABELS = ("mode", "model")
_COUNTERS = {
    "requests": "Requests to a model.",
    "relayed": "Requests that were only relayed, or refused unread.",
    "errors": "Requests that failed, here or upstream.",
    "folds": "Folds made, or in observe mode planned.",
    "fallbacks": "Requests that went as the client's own history.",
    "recalls": "Recalls served.",
    "defects": "Defects found in replies.",
    "repairs": "Replies repaired.",
    "input_tokens": "Input tokens of every upstream round.",
    "cache_read_tokens": "Input tokens read from the provider's cache.",
    "output_tokens": "Output tokens of every upstream round.",
    "usd_spent": "Dollars spent on models that have a price.",
}
_TIMES = {"added": "Time in the gateway before a request left.", "latency": "Time until a reply ended."}


@dataclass
class _Ledger(Collector):
    cells: list[Cell]

    def collect(self) -> Iterator[Metric]:
        for name, description in _COUNTERS.items():
            counter = CounterMetricFamily(f"gateway_{name}", description, labels=_LABELS)
            for cell in self.cells:
                if cell.totals.priced or name != "usd_spent":
                    counter.add_metric((cell.mode, cell.model), getattr(cell.totals, name))
            yield counter
        for name, description in _TIMES.items():
            summary = SummaryMetricFamily(f"gateway_{name}_seconds", description, labels=_LABELS)
            for cell in self.cells:
                summary.add_metric(
                    (cell.mode, cell.model), cell.totals.requests, getattr(cell.totals, f"{name}_ms") / 1e3
                )
            yield summary
        # Gauges, because a net saving can fall. The modes have different names, so that no sum can mix them.
        for mode, verb in (("intervene", "saved"), ("observe", "would_save")):
            for unit in ("tokens", "usd"):
                gauge = GaugeMetricFamily(f"gateway_{verb}_{unit}", f"Net estimate in {mode} mode.", labels=["model"])
                for cell in self.cells:
                    amount = getattr(cell.totals, f"{unit}_saved")
                    if cell.mode == mode and cell.totals.requests and amount is not None:
                        gauge.add_metric([cell.model], amount)
                yield gauge


def metrics_text(sql: Sql, caller: str | None) -> bytes:
    return generate_latest(_Ledger(cells_ever(sql, caller)))
