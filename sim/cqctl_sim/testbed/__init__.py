"""Further plants, on which cqctl is tested and measured. They are no stable interface."""
