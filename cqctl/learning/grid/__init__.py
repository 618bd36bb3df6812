"""Where a state lies among the vertices, on a regular grid or a refined one."""
