"""The dashboard: pages made on the server, with no build step and nothing fetched from elsewhere."""
