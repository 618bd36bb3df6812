"""Thin commands: the only place that wires everything together."""
