"""Learning from logs: rows are read, paced into ticks, and shown to a controller in mode observe."""
