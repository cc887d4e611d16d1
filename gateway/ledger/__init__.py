"""The ledger: metadata and figures of every request, never content or credentials."""
