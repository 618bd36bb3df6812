"""`cqctl probe`: test the wiring of a rig before it is controlled."""
