"""One declaration for each command: its options, validation and Python entry point."""
