"""The rig file: its schema, its checks and the presets."""
