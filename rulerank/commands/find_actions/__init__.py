"""The `find-actions` command."""
