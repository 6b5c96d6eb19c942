"""The `rate` command."""
