"""Every decision that the gateway takes, free of I/O."""
