"""Requests, replies and the gateway's decisions, in terms that hold for every wire format."""
