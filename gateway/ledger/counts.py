"""Requests counted by how they ended and how long they took, for the metrics. Retention leaves the counts alone."""

from collections.abc import Sequence

# Stored rows name their buckets by these bounds, so a bound can never be added or changed.
LATENCY_BOUNDS_MS = (100, 250, 500, 1_000, 2_500, 5_000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000, 640_000)
ADDED_BOUNDS_MS = (1, 2, 5, 10, 25, 50, 100, 250, 1_000, 5_000)
_ABOVE_ALL_MS = 10**12

ERASED = "~"
"""Opens the stand-in for the name of a caller whose rows were deleted. No key's name can begin so."""

_KEY = "caller, mode, model, to_model, status, http_status, latency_bound_ms, added_bound_ms"


def _bound_of(column: str, bounds: Sequence[int]) -> str:
    cases = " ".join(f"WHEN {column} <= {bound} THEN {bound}" for bound in bounds)
    return f"CASE {cases} ELSE {_ABOVE_ALL_MS} END"


def count_requests(where: str) -> str:
    """The statement that adds the ledger's rows for which the SQL condition holds."""
    return f"""
        INSERT INTO request_counts ({_KEY}, requests)
        SELECT caller, mode, COALESCE(NULLIF(resolved_model, ''), requested_model),
            CASE WHEN format = '' THEN 0 ELSE 1 END, status, http_status,
            {_bound_of("latency_ms", LATENCY_BOUNDS_MS)}, {_bound_of("added_ms", ADDED_BOUNDS_MS)}, COUNT(*)
        FROM requests WHERE {where} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
        ON CONFLICT ({_KEY}) DO UPDATE SET requests = request_counts.requests + excluded.requests
    """


MIGRATION = (
    f"""CREATE TABLE request_counts (
        caller TEXT NOT NULL, mode TEXT NOT NULL, model TEXT NOT NULL, to_model BIGINT NOT NULL, status TEXT NOT NULL,
        http_status BIGINT NOT NULL, latency_bound_ms BIGINT NOT NULL, added_bound_ms BIGINT NOT NULL,
        requests BIGINT NOT NULL, PRIMARY KEY ({_KEY}))""",
    count_requests("TRUE"),
)
