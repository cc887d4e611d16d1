"""Databases: connections and schemas, and what the gateway keeps of conversations."""
