"""Signals, guard, modes, episodes and the tick: no clock, file or socket."""
