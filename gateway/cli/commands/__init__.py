"""One module per command group. Each has a `register(app)` and imports slow things inside its commands."""
