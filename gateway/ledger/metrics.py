"""Prometheus metrics. They come from the ledger's totals, so every worker gives the same and a restart loses none."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from archive.sql import Sql
from gateway.ledger.counts import ADDED_BOUNDS_MS, ERASED, LATENCY_BOUNDS_MS
from gateway.ledger.rollups import EVER, Cell, cells_ever, conditions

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
_CALLER_COUNTERS = ("requests", "input_tokens", "output_tokens", "usd_spent")


class _Histogram(NamedTuple):
    description: str
    bounds_ms: Sequence[int]


_HISTOGRAMS = {
    "added": _Histogram("Time in the gateway before a request left.", ADDED_BOUNDS_MS),
    "latency": _Histogram("Time until a reply ended.", LATENCY_BOUNDS_MS),
}
_Buckets = dict[tuple[str, str], dict[int, int]]
"""By mode and model, the number of requests that fell under each bound and above the one before it."""


def _counters(cells: Sequence[Cell]) -> Iterator[Metric]:
    for name, description in _COUNTERS.items():
        counter = CounterMetricFamily(f"gateway_{name}", description, labels=_LABELS)
        for cell in cells:
            if cell.totals.priced or name != "usd_spent":
                counter.add_metric((cell.mode, cell.model), getattr(cell.totals, name))
        yield counter


def _read_buckets(sql: Sql, caller: str | None, name: str) -> _Buckets:
    where, values = conditions(caller)
    query = f"""
        SELECT mode, model, {name}_bound_ms, SUM(requests) FROM request_counts WHERE to_model = 1 AND {where}
        GROUP BY 1, 2, 3
    """
    buckets: _Buckets = defaultdict(dict)
    for mode, model, bound, requests in sql.query(query, values):
        buckets[mode, model][bound] = requests
    return buckets


def _histogram(name: str, buckets: _Buckets, cells: Sequence[Cell]) -> Metric:
    description, bounds_ms = _HISTOGRAMS[name]
    histogram = HistogramMetricFamily(f"gateway_{name}_seconds", description, labels=_LABELS)
    for cell in cells:
        counts = buckets[cell.mode, cell.model]
        running = accumulate(counts.get(bound, 0) for bound in bounds_ms)
        up_to = [(str(bound / 1e3), count) for bound, count in zip(bounds_ms, running, strict=True)]
        seconds = getattr(cell.totals, f"{name}_ms") / 1e3
        histogram.add_metric((cell.mode, cell.model), [*up_to, ("+Inf", cell.totals.requests)], seconds)
    return histogram


def _savings(cells: Sequence[Cell]) -> Iterator[Metric]:
    """Gauges, because a net saving can fall. The modes have different names, so that no sum can mix them."""
    for mode, verb in (("intervene", "saved"), ("observe", "would_save")):
        for unit in ("tokens", "usd"):
            gauge = GaugeMetricFamily(f"gateway_{verb}_{unit}", f"Net estimate in {mode} mode.", labels=["model"])
            for cell in cells:
                amount = getattr(cell.totals, f"{unit}_saved")
                if cell.mode == mode and cell.totals.requests and amount is not None:
                    gauge.add_metric([cell.model], amount)
            yield gauge


def _responses(sql: Sql, caller: str | None) -> Metric:
    where, values = conditions(caller, ("SUBSTR(caller, 1, 1) <> ?", ERASED))
    query = f"SELECT caller, mode, status, http_status, SUM(requests) FROM request_counts WHERE {where}"
    labels = ("caller", "mode", "status", "code")
    counter = CounterMetricFamily("gateway_responses", "Requests to any route, by how they ended.", labels=labels)
    for name, mode, status, code, requests in sql.query(f"{query} GROUP BY 1, 2, 3, 4", values):
        counter.add_metric((name, mode, status, str(code)), requests)
    return counter


def _caller_counters(sql: Sql, caller: str | None) -> Iterator[Metric]:
    where, values = conditions(caller, ("span = ?", EVER), ("SUBSTR(caller, 1, 1) <> ?", ERASED))
    for name in _CALLER_COUNTERS:
        counter = CounterMetricFamily(f"gateway_caller_{name}", _COUNTERS[name], labels=("caller", "model"))
        query = f"SELECT caller, model, SUM({name}) FROM period_totals WHERE {where} AND {name} > 0 GROUP BY 1, 2"
        for *labels, amount in sql.query(query, values):
            counter.add_metric(labels, amount)
        yield counter


@dataclass
class _Ledger(Collector):
    sql: Sql
    caller: str | None

    def collect(self) -> Iterator[Metric]:
        # Buckets are read before totals, so that a write between the two cannot put more in a bucket than in all.
        buckets = {name: _read_buckets(self.sql, self.caller, name) for name in _HISTOGRAMS}
        cells = cells_ever(self.sql, self.caller)
        yield from _counters(cells)
        for name in _HISTOGRAMS:
            yield _histogram(name, buckets[name], cells)
        yield from _savings(cells)
        yield _responses(self.sql, self.caller)
        yield from _caller_counters(self.sql, self.caller)


def metrics_text(sql: Sql, caller: str | None) -> bytes:
    """Of one caller, or with None of all."""
    return generate_latest(_Ledger(sql, caller))
