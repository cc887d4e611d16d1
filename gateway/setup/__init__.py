"""`gateway setup`: a standing gateway for one person, the clients' settings that point at it, and the way back."""
