"""The `find-unexpected` command."""
