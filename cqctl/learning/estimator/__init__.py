"""What the samples leave out: the state of each lag, and the load."""
