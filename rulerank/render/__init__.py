"""The document model, and its writers for terminals, Markdown and HTML. No module imports a command."""
