"""The `find-simpson` command."""
