"""Ordered rule lists: conditions, labeled rows and storage."""
