"""Compiled loops over arrays. Kernels do not validate their arguments: callers check sizes and types."""
