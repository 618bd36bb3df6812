"""Learning curves for many configs and seeds of a simulated plant."""
