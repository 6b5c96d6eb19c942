"""The `measures` command."""
