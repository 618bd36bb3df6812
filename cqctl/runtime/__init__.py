"""The two processes, their clocks and what passes between them."""
