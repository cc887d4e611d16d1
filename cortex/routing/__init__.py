"""The one policy that decides what is sent for a request."""
