"""Dialogues: who speaks when, and which reply belongs to which request, on any link."""
