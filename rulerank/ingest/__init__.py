"""Reading data: infer a plan, apply it to every batch, verify it. `load.load_dataset` is the entry point."""
