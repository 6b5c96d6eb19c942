"""What a command uses in a shell: output, messages, progress and key input."""
