"""Finding out what is wrong with an installation, and what cures it."""
