"""What lives as long as a serving process."""
