"""The ledger's tables."""

from archive.sql import Schema
from gateway.ledger import counts

_SUMS_001 = """
    requests BIGINT, relayed BIGINT, errors BIGINT, estimated BIGINT, unpriced BIGINT, folds BIGINT, fallbacks BIGINT,
    recalls BIGINT, refetches BIGINT, defects BIGINT, repairs BIGINT, verified BIGINT, failed BIGINT,
    input_tokens BIGINT, cache_read_tokens BIGINT, cache_write_tokens BIGINT, output_tokens BIGINT,
    cache_known_tokens BIGINT, cache_hit_tokens BIGINT, tokens_with BIGINT, tokens_without BIGINT,
    bill_with DOUBLE PRECISION, bill_without DOUBLE PRECISION, output_bill DOUBLE PRECISION,
    repair_bill DOUBLE PRECISION, usd_with DOUBLE PRECISION, usd_without DOUBLE PRECISION, usd_output DOUBLE PRECISION,
    usd_repairs DOUBLE PRECISION, usd_spent DOUBLE PRECISION, added_ms DOUBLE PRECISION, latency_ms DOUBLE PRECISION
"""

_SENDERS_003 = (
    *[
        f"ALTER TABLE {table} ADD COLUMN {column} TEXT NOT NULL DEFAULT ''"
        for table in ("requests", "conversation_totals")
        for column in ("client", "project", "folder_key", "session")
    ],
    "ALTER TABLE conversation_totals ADD COLUMN first_time DOUBLE PRECISION NOT NULL DEFAULT 0",
    """UPDATE conversation_totals SET first_time = COALESCE(
        (SELECT MIN(time) FROM requests
            WHERE requests.conversation = conversation_totals.conversation
            AND requests.caller = conversation_totals.caller),
        last_time)""",
    "CREATE INDEX requests_by_session ON requests (session, time)",
    "CREATE INDEX conversation_totals_by_session ON conversation_totals (session)",
)

_SUMS_004 = (
    "made_to_fit BIGINT NOT NULL DEFAULT 0",
    "renewals BIGINT NOT NULL DEFAULT 0",
    "renewal_bill DOUBLE PRECISION NOT NULL DEFAULT 0",
    "usd_renewals DOUBLE PRECISION NOT NULL DEFAULT 0",
)
_NAMES_001 = [column.split()[0] for column in _SUMS_001.split(",")]
_HOURS_AND_DAYS = "span IN (3600, 86400)"

_SPENDING_004 = (
    "ALTER TABLE requests ADD COLUMN made_to_fit BIGINT NOT NULL DEFAULT 0",
    "CREATE INDEX requests_by_cost ON requests ((COALESCE(cost, 0)))",
    *[f"ALTER TABLE {table} ADD COLUMN {it}" for table in ("period_totals", "conversation_totals") for it in _SUMS_004],
    f"""CREATE TABLE sender_totals (
        span BIGINT NOT NULL, start BIGINT NOT NULL, caller TEXT NOT NULL, mode TEXT NOT NULL, project TEXT NOT NULL,
        client TEXT NOT NULL, {_SUMS_001}, {", ".join(_SUMS_004)},
        PRIMARY KEY (span, start, caller, mode, project, client))""",
    f"""INSERT INTO sender_totals (span, start, caller, mode, project, client, {", ".join(_NAMES_001)})
        SELECT span, start, caller, mode, '', '', {", ".join(f"SUM({name})" for name in _NAMES_001)}
        FROM period_totals WHERE {_HOURS_AND_DAYS} GROUP BY 1, 2, 3, 4""",
    """CREATE TABLE cause_totals (
        span BIGINT NOT NULL, start BIGINT NOT NULL, caller TEXT NOT NULL, cause TEXT NOT NULL, name TEXT NOT NULL,
        requests BIGINT NOT NULL, uses BIGINT NOT NULL, bill DOUBLE PRECISION NOT NULL, usd DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (span, start, caller, cause, name))""",
    f"""INSERT INTO cause_totals (span, start, caller, cause, name, requests, uses, bill, usd)
        SELECT span, start, caller, 'unrecorded', '', SUM(requests), 0,
            SUM(output_bill + CASE WHEN mode = 'observe' THEN bill_without ELSE bill_with END), SUM(usd_spent)
        FROM period_totals WHERE {_HOURS_AND_DAYS} AND input_tokens > 0 GROUP BY 1, 2, 3""",
)

_NAMES_004 = [*_NAMES_001, *[column.split()[0] for column in _SUMS_004]]


def _weeks_from_days(table: str, key: str, sums: list[str]) -> str:
    return f"""INSERT INTO {table} (span, start, {key}, {", ".join(sums)})
        SELECT 604800, start / 604800 * 604800, {key}, {", ".join(f"SUM({name})" for name in sums)}
        FROM {table} WHERE span = 86400 GROUP BY start / 604800 * 604800, {key}"""


_LISTS_005 = (
    _weeks_from_days("period_totals", "caller, mode, model", _NAMES_004),
    _weeks_from_days("sender_totals", "caller, mode, project, client", _NAMES_004),
    _weeks_from_days("cause_totals", "caller, cause, name", ["requests", "uses", "bill", "usd"]),
    # Any filter of a list can be decided from this index, which is several times quicker to read than the rows.
    """CREATE INDEX requests_listed ON requests
        (caller, time, id, cost, conversation, mode, project, client, status, decision, recalls, defects, format)""",
    "DROP INDEX requests_by_caller",
)

LEDGER = Schema(
    "ledger",
    {
        "001_requests": (
            """CREATE TABLE requests (
                id TEXT PRIMARY KEY, time DOUBLE PRECISION NOT NULL, caller TEXT NOT NULL, conversation TEXT NOT NULL,
                upstream TEXT NOT NULL, format TEXT NOT NULL, mode TEXT NOT NULL, requested_model TEXT NOT NULL,
                resolved_model TEXT NOT NULL, streamed BIGINT NOT NULL, decision TEXT NOT NULL, verdict TEXT NOT NULL,
                status TEXT NOT NULL, http_status BIGINT NOT NULL, latency_ms DOUBLE PRECISION NOT NULL,
                added_ms DOUBLE PRECISION NOT NULL, input_tokens BIGINT NOT NULL, cache_read_tokens BIGINT NOT NULL,
                cache_write_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, estimated BIGINT NOT NULL,
                tokens_with BIGINT NOT NULL, tokens_without BIGINT NOT NULL, bill_with DOUBLE PRECISION NOT NULL,
                bill_without DOUBLE PRECISION NOT NULL, output_bill DOUBLE PRECISION NOT NULL,
                usd_per_token DOUBLE PRECISION, cost DOUBLE PRECISION, cost_without DOUBLE PRECISION,
                window_tokens BIGINT, recalls BIGINT NOT NULL, refetches BIGINT NOT NULL, defects BIGINT NOT NULL,
                repairs BIGINT NOT NULL, repair_bill DOUBLE PRECISION NOT NULL, detail TEXT NOT NULL,
                second BIGINT NOT NULL, writer BIGINT NOT NULL, batch BIGINT NOT NULL)""",
            "CREATE INDEX requests_by_time ON requests (time)",
            "CREATE INDEX requests_by_conversation ON requests (conversation, caller, time)",
            "CREATE INDEX requests_by_caller ON requests (caller, time)",
            "CREATE INDEX requests_by_batch ON requests (writer, batch)",
            f"""CREATE TABLE period_totals (
                span BIGINT NOT NULL, start BIGINT NOT NULL, caller TEXT NOT NULL, mode TEXT NOT NULL,
                model TEXT NOT NULL, {_SUMS_001}, PRIMARY KEY (span, start, caller, mode, model))""",
            f"""CREATE TABLE conversation_totals (
                conversation TEXT NOT NULL, caller TEXT NOT NULL, mode TEXT NOT NULL, model TEXT NOT NULL,
                last_time DOUBLE PRECISION NOT NULL, {_SUMS_001}, PRIMARY KEY (conversation, caller, mode))""",
            "CREATE INDEX conversation_totals_by_time ON conversation_totals (last_time)",
            "CREATE TABLE counted_batches (writer BIGINT NOT NULL, batch BIGINT NOT NULL, PRIMARY KEY (writer, batch))",
        ),
        "002_request_counts": counts.MIGRATION,
        "003_senders": _SENDERS_003,
        "004_spending": _SPENDING_004,
        "005_lists": _LISTS_005,
    },
)
