"""The `find-redescriptions` command."""
