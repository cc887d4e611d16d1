"""The proxy's two ends of a request, and who is admitted. Start at `handler.py`."""
