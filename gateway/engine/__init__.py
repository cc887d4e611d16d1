"""One turn of a conversation, without sockets: plan, commit, recall, check, remember and account.

Start at `turn.py`. The proxy, the library, replay and the tests all drive that one object.
"""
