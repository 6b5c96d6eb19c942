"""Side-by-side benchmarks. `make bench` runs them all; `make bench ONLY="mining --quick"` runs some."""
