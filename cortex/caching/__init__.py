"""The provider's prompt cache: how long it lives, what a write costs, and when it pays to keep it alive."""
