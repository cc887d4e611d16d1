"""Exact text by content hash. Knows nothing of conversations."""
