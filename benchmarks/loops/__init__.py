"""Everyday loops, from one sensor and a first config, beside the controllers that they would else have.

docs/results/benchmarks.md gives the method.
"""
