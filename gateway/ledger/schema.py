"""The ledger's tables."""

from gateway.storage.schema import Schema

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
                repairs BIGINT NOT NULL, repair_bill DOUBLE PRECISION NOT NULL, detail TEXT NOT NULL)""",
            "CREATE INDEX requests_by_time ON requests (time)",
            "CREATE INDEX requests_by_conversation ON requests (conversation, time)",
        )
    },
)
