"""The `find-exceptions` command."""
