"""The `summarize` command."""
