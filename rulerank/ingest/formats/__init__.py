"""File formats: from bytes to columns or lines, with detection of the dialect and the header."""
