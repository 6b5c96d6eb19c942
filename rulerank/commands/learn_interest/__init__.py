"""The `learn-interest` command."""
