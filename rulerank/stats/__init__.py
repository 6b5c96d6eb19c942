"""Statistical tests and multiple-testing corrections, as functions of arrays."""
