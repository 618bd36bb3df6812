"""A real-time controller daemon that learns."""
