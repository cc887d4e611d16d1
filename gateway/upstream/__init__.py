"""The way out: where requests may go, how they are sent, and what is known of the model there."""
