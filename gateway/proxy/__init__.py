"""The request path: parse, route, rewrite, send, recall or check, relay, record."""
