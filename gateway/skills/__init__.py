"""Repair strategies as Agent Skills, and checks for anyone's skills."""
