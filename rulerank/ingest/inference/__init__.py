"""From statistics of the whole data to a plan. No decision depends on row order or batch size."""
