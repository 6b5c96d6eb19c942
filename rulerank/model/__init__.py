"""The data model. Nothing here opens a file."""
