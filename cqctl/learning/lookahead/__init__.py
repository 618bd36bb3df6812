"""The best actions for the next stretch, from the estimated state and the coming setpoints."""
