"""The `mine` command."""
