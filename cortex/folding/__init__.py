"""Folding: which old rounds leave the prompt, when, and what stands in their place."""
