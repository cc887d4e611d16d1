"""Recall: what a model asks for from the archive, and the answer that it gets."""
