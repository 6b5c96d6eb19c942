"""Score columns, ranking and selection over rule files."""
