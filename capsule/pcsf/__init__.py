"""PCSF: the state of a conversation in at most 1,200 ASCII characters."""
