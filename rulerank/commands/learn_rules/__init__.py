"""The `learn-rules` command."""
