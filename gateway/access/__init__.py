"""Who is asking: the checks that the proxy and the dashboard share. Every one of them fails closed."""
