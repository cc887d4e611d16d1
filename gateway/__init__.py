"""All I/O: the proxy, the wire formats, storage, the dashboard and the command line."""
