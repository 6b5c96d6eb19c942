"""The knowledge file: its schema, its parser, and the binding of its names to a dataset."""
