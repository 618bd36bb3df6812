"""The experiments of both papers. `python -m benchmarks.papers [NAME...]` runs them."""
