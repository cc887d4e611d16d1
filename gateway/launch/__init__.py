"""`gateway run`: a gateway that lives as long as one command. The client's own files are read and never written."""
