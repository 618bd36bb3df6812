"""From a state to action values, in constant time."""
