"""The work of commands that need no running gateway."""
