"""What a rig keeps on disk."""
