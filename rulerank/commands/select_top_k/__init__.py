"""The `select-top-k` command."""
