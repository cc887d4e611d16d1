"""The values that steer decisions, and how people write them."""
