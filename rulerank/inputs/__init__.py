"""Opens what commands read: rule files, their source rows, knowledge and ratings."""
