"""The tables of the archive and of the access keys."""

from archive.sql import Schema

LOCK_WAIT_MS = 2_000
"""How long a write waits for another."""
SHORT_LOCK_WAIT_MS = 50
"""How long it waits once a wait has failed, until a write succeeds again."""

ARCHIVE = Schema(
    "archive",
    {
        "001_texts_and_state": (
            """CREATE TABLE texts (
                scope TEXT NOT NULL, pointer TEXT NOT NULL, sha256 {blob} NOT NULL, size BIGINT NOT NULL,
                stored_at DOUBLE PRECISION NOT NULL, body {blob} NOT NULL, PRIMARY KEY (pointer, scope))""",
            """CREATE TABLE holds (
                scope TEXT NOT NULL, holder TEXT NOT NULL, pointer TEXT NOT NULL,
                PRIMARY KEY (scope, holder, pointer))""",
            "CREATE INDEX holds_by_pointer ON holds (pointer, scope)",
            """CREATE TABLE conversations (
                scope TEXT NOT NULL, id TEXT NOT NULL, last_used DOUBLE PRECISION NOT NULL,
                model TEXT NOT NULL DEFAULT '', turns BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (scope, id))""",
            """CREATE TABLE states (
                scope TEXT NOT NULL, conversation TEXT NOT NULL, key {blob} NOT NULL, digest {blob} NOT NULL,
                body {blob} NOT NULL, PRIMARY KEY (scope, conversation, key))""",
            """CREATE TABLE turns (
                scope TEXT NOT NULL, conversation TEXT NOT NULL, number BIGINT NOT NULL, digest {blob} NOT NULL,
                body {blob} NOT NULL, PRIMARY KEY (scope, conversation, number))""",
        ),
        "002_renewed": ("ALTER TABLE conversations ADD COLUMN renewed DOUBLE PRECISION NOT NULL DEFAULT 0",),
        "003_head_renewed": ("ALTER TABLE conversations ADD COLUMN head_renewed DOUBLE PRECISION NOT NULL DEFAULT 0",),
    },
)

KEYS = Schema(
    "keys",
    {
        "001_access_keys": (
            """CREATE TABLE access_keys (
                sha256 {blob} PRIMARY KEY, name TEXT NOT NULL, created DOUBLE PRECISION NOT NULL,
                revoked DOUBLE PRECISION)""",
            "CREATE UNIQUE INDEX access_keys_in_use ON access_keys (name) WHERE revoked IS NULL",
        ),
        "002_sessions": (
            """CREATE TABLE sessions (
                sha256 {blob} PRIMARY KEY, caller TEXT NOT NULL, seal {blob} NOT NULL,
                expires DOUBLE PRECISION NOT NULL)""",
        ),
        "003_limits": (
            "ALTER TABLE access_keys ADD COLUMN monthly_usd DOUBLE PRECISION",
            "ALTER TABLE access_keys ADD COLUMN rpm BIGINT",
            "ALTER TABLE access_keys ADD COLUMN expires DOUBLE PRECISION",
            """CREATE TABLE key_spending (
                name TEXT NOT NULL, month TEXT NOT NULL, process BIGINT NOT NULL, usd DOUBLE PRECISION NOT NULL,
                assumed_usd DOUBLE PRECISION NOT NULL, PRIMARY KEY (name, month, process))""",
            """CREATE TABLE key_requests (
                name TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, id BIGINT NOT NULL,
                PRIMARY KEY (name, time, id))""",
        ),
    },
)
