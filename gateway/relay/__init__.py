"""Drive the engine with the bytes of HTTP: read replies, stream what need not wait, and splice hidden rounds.

The proxy and the SDK wrapper each bring their two ends (`ends.py`), and share everything between them.
"""
