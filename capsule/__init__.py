"""Portable state: continuation capsules and PCSF."""
