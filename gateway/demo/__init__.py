"""`gateway demo`, and the scripted provider that it and the tests talk to."""
