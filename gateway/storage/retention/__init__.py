"""Everything that deletes stored data: by age, by quota, or because someone asks."""
