"""The user's catalogs of objects to score."""
