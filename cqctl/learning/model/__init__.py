"""The next state, cost and ends for any state and action, and how sure that is."""
