"""Data beyond memory: one plan of tasks, run here with spilling or on a Dask cluster."""
