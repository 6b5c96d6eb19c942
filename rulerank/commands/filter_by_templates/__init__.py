"""The `filter-by-templates` command."""
